"""What a finished run holds, and how it is written and read."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from dglwa.arrays import Arrays, inside, require
from dglwa.config.settings import Config
from dglwa.errors import InputError
from dglwa.graph.triples import FlatGraph
from dglwa.nn.link_model import LinkModel
from dglwa.prediction.context import Context
from dglwa.prediction.pipeline import Pipeline
from dglwa.registry import is_built_in
from dglwa.rules.rules import Rules
from dglwa.storage import migrations
from dglwa.storage.folder import RunFolder
from dglwa.storage.start import Start
from dglwa.training.parts import build_scorer, resolve_device

M = TypeVar("M", bound=nn.Module)
S = TypeVar("S", bound="RunState")

_PARAMETERS = ("entities", "scorer", "loss", "encoder", "inputs")
_PROBES = 8  # training triples whose scores show whether a scorer is still the one that was trained


@dataclass
class Record:
    """How training went, and the figures that it ended with."""

    history: list[dict[str, Any]]
    best_epoch: int
    seconds: float
    notices: list[str] = field(default_factory=list)
    metrics: dict[str, Any] = field(default_factory=dict)
    bytes_per_step: float | None = None  # that a rank sent to the others


@dataclass(repr=False)
class RunState:
    start: Start
    parameters: Arrays  # the entity table and every trained module's, by name
    pipeline: Pipeline
    record: Record
    test_ranks: np.ndarray | None = None  # the model's, of every tail and then every head

    @property
    def config(self) -> Config:
        """Every setting, resolved."""
        return self.start.config

    @property
    def flat(self) -> FlatGraph:
        return self.start.flat

    @property
    def model(self) -> LinkModel:
        """The trained model alone, as a module in eval mode. It scores any graph on these nodes."""
        return self.pipeline.context.model

    @property
    def rules(self) -> Rules | None:
        """Those of the training graph, if they were mined."""
        return self.start.rule_base.rules

    @property
    def metrics(self) -> dict[str, Any]:
        """As in `metrics.json`."""
        return dict(self.record.metrics)

    @property
    def history(self) -> list[dict[str, Any]]:
        """Each epoch's loss and, where it was validated, `mrr` and `wa_mrr`."""
        return list(self.record.history)

    def write(self, folder: RunFolder) -> None:
        """All but the start, which the folder must hold already."""
        arrays = self.parameters | self.start.rule_state() | self.pipeline.state()
        if self.config.encoder:
            arrays["encoded"] = self.model.vectors.cpu().numpy()
        if self.test_ranks is not None:
            arrays["ranks"] = self.test_ranks
        scorer = {
            "is_built_in": is_built_in(type(self.model.scorer)),
            "scores": self._probe().tolist(),
        }
        folder.write("model", arrays, vars(self.record) | {"scorer": scorer})
        folder.write_json("metrics.json", self.metrics)
        if self.rules is not None:
            self.rules.write_unchecked(folder.path / "rules.tsv")

    def _probe(self) -> np.ndarray:
        return self.model.score_answers(*self.flat.train[:_PROBES].columns[:3])

    @classmethod
    def read(cls: type[S], path: str | Path, device: str) -> S:
        folder, where = RunFolder(path), resolve_device(device)
        start = folder.read_start()
        if not folder.has("model"):
            raise InputError(
                f"{path} has not finished training. Continue it with: dglwa train DATA --out "
                f"{path} --resume"
            )
        with torch.random.fork_rng([]):
            scorer = build_scorer(start.flat.schema, start.config)
        arrays, header = folder.read("model")
        with folder.reading("model.safetensors"):
            arrays, header = migrations.current_model(arrays, header)
            vectors = torch.from_numpy(arrays["encoded" if start.config.encoder else "entities"])
            require(vectors.dtype == torch.float32, "its vectors are not 32-bit floats")
            model = LinkModel(start.flat.schema, restore(scorer, inside("scorer", arrays)), vectors)
            model.fused = start.config.fused
            start.load_rule_state(arrays)
            pipeline = Pipeline.from_state(arrays, context_of(start, model.to(where).eval()))
            ranks, count = arrays.get("ranks"), 2 * len(start.held_out.triples("test"))
            require(ranks is None or ranks.shape == (count,), "it belongs to another run")
            record = Record(
                **{name: header[name] for name in Record.__annotations__ if name in header}
            )
            parameters = {
                key: x for key, x in arrays.items() if key.partition(".")[0] in _PARAMETERS
            }
        run = cls(start, parameters, pipeline, record, ranks)
        run._check_scorer(header["scorer"])
        return run

    def _check_scorer(self, saved: dict[str, Any] | None) -> None:
        """A run names its scorer, and a name can come to stand for another formula."""
        kind = type(self.model.scorer)
        if saved is None or (saved["is_built_in"] and is_built_in(kind)):
            return
        expected = np.array(saved["scores"])
        if not np.allclose(self._probe(), expected, 1e-3, 1e-3 * np.abs(expected).max()):
            raise InputError(
                f"The name {self.config.model!r} now stands for {kind.__module__}.{kind.__name__}, "
                "whose scores differ from those of the scorer that this run was trained with. "
                "Import that scorer, or rename the one that clashes with it."
            )


def context_of(start: Start, model: LinkModel) -> Context:
    model.trained_on = start.flat.train
    return Context(start.flat, start.scaling, model, start.rule_base, start.config.seed)


def restore(module: M, arrays: Arrays) -> M:
    try:
        module.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    except RuntimeError as error:
        reason = " ".join(str(error).split())
        raise InputError(f"The run's parameters do not fit its settings: {reason}") from None
    return module
