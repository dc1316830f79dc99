"""Triple classification, plain and weight-aware, for any predictor."""

from dataclasses import dataclass
from typing import Any

import dgl
import numpy as np

from dglwa.data.options import DataOptions
from dglwa.data.queries import read_triples
from dglwa.errors import InputError
from dglwa.evaluation.classification import Scored, by_relation, classify
from dglwa.evaluation.held_out import HeldOut
from dglwa.evaluation.options import EvaluationOptions
from dglwa.graph.triples import Triples
from dglwa.nn.predictor import Predictor
from dglwa.sampling.negative_graph import corrupted, split_seed


@dataclass(frozen=True)
class ClassificationResult:
    metrics: dict[str, Any]  # as `metrics.json` has them under `tc`


class ClassificationEvaluator:
    """Tells held-out edges from false ones by a threshold, which is chosen on validation.

    Call it on a predictor, as `LinkEvaluator` is called. The result's `metrics` has `accuracy`,
    `precision`, `recall`, `f1`, `wa_f1`, `auroc` and `auprc`, overall and under `relations`.

    Parameters
    ----------
    graph : dgl.DGLGraph
        With `train_mask`, `val_mask` and `test_mask`.
    split : str
        `test`, `valid` or `train`.
    negatives, valid_negatives
        False triples by label, for `split` and for the thresholds: a file, a frame or a list. By
        default each edge gets `k` corrupted heads and as many tails, none of them a known triple.
    seed : int
        Fixes those corruptions.
    options
        The `evaluation` settings `k`, `per_relation`, and `activation`, `base` and `slope`.

    Examples
    --------
    >>> run = dglwa.fit(g, dim=10, epochs=1)
    >>> result = dglwa.evaluation.ClassificationEvaluator(run.graph, k=10)(run.model)
    >>> assert 0 <= result.metrics["wa_f1"] <= 1
    """

    def __init__(
        self,
        graph: dgl.DGLGraph | HeldOut,
        split: str = "test",
        negatives: Any = None,
        valid_negatives: Any = None,
        seed: int = 0,
        **options: Any,
    ) -> None:
        self.held_out = HeldOut.of(graph)
        self.options = EvaluationOptions.parse(options)
        self.split, self.seed = "valid" if split == "val" else split, seed
        for name in ("valid", split):
            self.held_out.required(name)
        given = (("valid", valid_negatives), (self.split, negatives))
        self.given = {name: source for name, source in given if source is not None}
        if self.given and "valid" not in self.given:
            raise InputError(
                "Thresholds must be chosen on negatives like the ones they will judge. Give "
                "--valid-negatives too."
            )

    def __call__(self, predictor: Any) -> ClassificationResult:
        held_out, predictor = self.held_out.meet(predictor)
        valid = self._scored(held_out, predictor, "valid")
        judged = valid if self.split == "valid" else self._scored(held_out, predictor, self.split)
        names = held_out.flat.schema.relations
        return ClassificationResult(classify(valid, judged, names, self.options.per_relation))

    def _scored(self, held_out: HeldOut, predictor: Predictor, split: str) -> dict[int, Scored]:
        flat, true = held_out.flat, held_out.triples(split)
        if split in self.given:
            false = read_triples(flat.schema, self.given[split], DataOptions())
        else:
            false = corrupted(
                flat.schema, true, flat.everything(), self.options.k, split_seed(self.seed, split)
            )
            false = (
                Triples.join([false, flat.non_links[split]]) if split in flat.non_links else false
            )
        true_scores, false_scores = (predictor.score_triples(triples) for triples in (true, false))
        if not (np.isfinite(true_scores).all() and np.isfinite(false_scores).all()):
            raise InputError("The model gives scores that are not finite.")
        g = self.options.g(held_out.scaled(true))
        return by_relation(true_scores, g, true.relation, false_scores, false.relation)
