"""Weight prediction, for any predictor of weights."""

from dataclasses import dataclass, replace
from typing import Any

import dgl
import numpy as np
import torch
from torch import Tensor

from dglwa.errors import InputError
from dglwa.evaluation.held_out import HeldOut
from dglwa.evaluation.metrics import weight_metrics
from dglwa.evaluation.options import EvaluationOptions
from dglwa.graph.triples import Triples
from dglwa.progress import log
from dglwa.sampling.negative_graph import corrupted, split_seed


@dataclass(frozen=True)
class WeightResult:
    metrics: dict[str, Any]  # as `metrics.json` has them under `weight`
    predicted: Tensor  # for each triple, on the scaled range
    true: Tensor


class WeightEvaluator:
    """Compares the weights that a predictor gives held-out edges with their own (Chen et al. 2019).

    Call it on a callable from a graph to a weight for each edge, on the range that `ScaleWeights`
    gives. The result's `metrics` has `mse`, `mae` and `strong_f1` on that range, and the errors on
    the graph's own scale under `file_scale`. It also has the `predicted` and `true` weights.

    Parameters
    ----------
    graph : dgl.DGLGraph
        With `train_mask`, `val_mask` and `test_mask`.
    split : str
        `test`, `valid` or `train`.
    seed : int
        Fixes the corrupted triples of `with_false`.
    options
        The `evaluation` settings `strong` and `with_false`.

    Examples
    --------
    >>> evaluator = dglwa.evaluation.WeightEvaluator(dglwa.transforms.SplitEdges()(g))
    >>> constant = evaluator(lambda edges: torch.full((edges.num_edges(),), 0.5)).metrics["mse"]
    """

    def __init__(
        self, graph: dgl.DGLGraph | HeldOut, split: str = "test", seed: int = 0, **options: Any
    ) -> None:
        self.held_out = HeldOut.of(graph)
        self.options = EvaluationOptions.parse(options)
        self.split, self.seed = "valid" if split == "val" else split, seed
        self.held_out.required(split)

    def __call__(self, predictor: Any) -> WeightResult:
        held_out, predictor = self.held_out.meet(predictor)
        flat, asked = held_out.flat, held_out.triples(self.split)
        true = held_out.scaling(asked)
        if self.options.with_false:
            false = corrupted(
                flat.schema, asked, flat.everything(), 1, split_seed(self.seed, self.split)
            )
            false = false.sample(len(asked), self.seed)
            zeros = np.zeros(len(false), np.float32)
            asked = Triples.join([asked, replace(false, weight=zeros)])
            true = np.append(true, zeros)
        predicted = predictor.score_triples(asked)
        if not np.isfinite(predicted).all():
            raise InputError("The model gives weights that are not finite.")
        if np.abs(predicted - 0.5).mean() > held_out.scaling.ceiling:
            log.warning(
                "The predictions lie far outside the scaled range of 0 to 1. A model must predict "
                "the weights that ScaleWeights gives; a run's are those of run.weight_predictor."
            )
        metrics: dict[str, Any] = weight_metrics(predicted, true, self.options.strong)
        restored = held_out.scaling.restore(predicted, asked.relation)
        on_file = weight_metrics(restored, asked.weight, self.options.strong)
        metrics["file_scale"] = {name: on_file[name] for name in ("mse", "mae")}
        return WeightResult(metrics, torch.from_numpy(predicted), torch.from_numpy(true))
