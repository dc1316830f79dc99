"""What a finished run holds, and how it is written and read."""

from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from dglwa.arrays import Arrays, inside, require
from dglwa.config.settings import Config
from dglwa.errors import InputError
from dglwa.graph.schema import Schema
from dglwa.graph.triples import FlatGraph
from dglwa.lazy import cached_property
from dglwa.nn.link_model import LinkModel
from dglwa.nn.scorers.base import SCORERS
from dglwa.prediction.calibration import Lack
from dglwa.prediction.context import Context
from dglwa.prediction.pipeline import Pipeline
from dglwa.prediction.relation_ranker import RelationRanker
from dglwa.progress import log
from dglwa.registry import is_built_in
from dglwa.rules.rules import Rules
from dglwa.storage import migrations
from dglwa.storage.folder import RunFolder
from dglwa.storage.start import Start
from dglwa.training.parts import build_scorer, resolve_device

_PARAMETERS = ("entities", "scorer", "loss", "encoder", "inputs", "served")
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
    fitted: Pipeline
    record: Record
    test_ranks: np.ndarray | None = None  # the model's, of every tail and then every head
    # For a format whose combiner must be fitted anew: the states of the sources that it keeps.
    outdated: dict[str, Arrays] | None = None
    parent: "RunState | None" = None  # the run that this one is, on a larger graph or other tests

    @property
    def pipeline(self) -> Pipeline:
        """All that was fitted, on the graph that the run's figures come from."""
        if self.outdated is None:
            return self.fitted
        valid = self.start.held_out.triples("valid")
        if self.fitted.regressor:
            self.fitted.regressor.fit_on_validation(valid)
        if self.config.combined or self.config.calibrate:
            log.warning(
                "This run is of an earlier format, so its combiner and probabilities are being "
                "fitted anew. To keep them, use dglwa.load(RUN).save(NEW)."
            )
            self.fitted.fit_answers(self.config, valid, self.outdated)
            self.fitted.forget()
        self.outdated = None
        return self.fitted

    @cached_property
    def served(self) -> Pipeline:
        """The same, on all the facts that the user gave for training. It answers `predict`."""
        start, pipeline = self.start, self.pipeline
        if not (self.config.refit and start.own_splits):
            return pipeline
        served = pipeline.moved(
            pipeline.context.moved(start.graph_with(*start.own_splits), self.served_model)
        )
        held_out = sum(len(start.held_out.triples(split)) for split in start.own_splits)
        served.lack = Lack(held_out / max(1, len(start.held_out.triples("valid"))), False)
        return served

    @cached_property
    def relation_ranker(self) -> RelationRanker:
        """It takes seconds to fit, so that waits for the first question."""
        if self.parent:
            return self.parent.relation_ranker
        return RelationRanker.fit(self.fitted.pair_evidence, self.start.held_out.triples("valid"))

    @cached_property
    def served_model(self) -> LinkModel | None:
        """The embedding, with the vectors that learned the held-out facts too, if there are any."""
        model = self.fitted.context.model
        if model is None or "served" not in self.parameters:
            return model
        vectors = torch.from_numpy(self.parameters["served"]).to(model.entities.device)
        return with_vectors(model, model.schema, vectors)

    @property
    def config(self) -> Config:
        """Every setting, resolved."""
        return self.start.config

    @property
    def flat(self) -> FlatGraph:
        return self.start.flat

    @property
    def model(self) -> Any:
        """The model alone, as it was judged: a `LinkModel` in eval mode, or a `PathPredictor`."""
        return self.fitted.model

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
        state, model, scorer = self.pipeline.state(), self.fitted.context.model, None
        arrays = self.parameters | self.start.rule_state() | state
        if self.test_ranks is not None:
            arrays["ranks"] = self.test_ranks
        if model is not None:
            if self.config.encoder:
                arrays["encoded"] = model.vectors.cpu().numpy()
            scorer = {
                "is_built_in": is_built_in(type(model.scorer)),
                "scores": self._probe().tolist(),
            }
        folder.write("model", arrays, vars(self.record) | {"scorer": scorer})
        folder.write_json("metrics.json", self.metrics)
        if self.rules is not None:
            self.rules.write_unchecked(folder.path / "rules.tsv")

    def _probe(self) -> np.ndarray:
        return np.asarray(self.model.score_answers(*self.flat.train[:_PROBES].columns[:3]))

    @classmethod
    def read(cls, path: str | Path, device: str) -> Self:
        folder, where = RunFolder(path), resolve_device(device)
        start = folder.read_start()
        if not folder.has("model"):
            raise InputError(
                f"{path} has not finished training. Continue it with: dglwa train DATA --out "
                f"{path} --resume"
            )
        if start.config.has_embedding:
            SCORERS[start.config.model]  # a missing plug-in is no damage
        arrays, header = folder.read("model")
        with folder.reading("model.safetensors"):
            arrays, header = migrations.current_model(arrays, header)
            start.load_rule_state(arrays)
            model = _read_model(start, arrays, where) if "entities" in arrays else None
            pipeline = Pipeline.from_state(arrays, context_of(start, model, where))
            outdated = _kept_sources(start, arrays) if header.get("is_outdated") else None
            if header.get("had_combiner") and not len(start.flat.valid):
                raise InputError(
                    "it was saved from adding() or on_graph() in format 5, and has no validation "
                    "triples to fit a combiner on; make it again from the run that it came from"
                )
            require(model or pipeline.network or pipeline.combiner or outdated, "it has no model")
            ranks, count = arrays.get("ranks"), 2 * len(start.held_out.triples("test"))
            require(ranks is None or ranks.shape == (count,), "it belongs to another run")
            record = Record(
                **{name: header[name] for name in Record.__annotations__ if name in header}
            )
            parameters = {
                key: x for key, x in arrays.items() if key.partition(".")[0] in _PARAMETERS
            }
        run = cls(start, parameters, pipeline, record, ranks, outdated)
        run._check_scorer(header["scorer"])
        return run

    def _check_scorer(self, saved: dict[str, Any] | None) -> None:
        """A run names its scorer, and a name can come to stand for another formula."""
        if saved is None:
            return
        if is_built_in(kind := type(self.model.scorer)) and saved["is_built_in"]:
            return
        expected = np.array(saved["scores"])
        if not np.allclose(self._probe(), expected, 1e-3, 1e-3 * np.abs(expected).max()):
            raise InputError(
                f"The name {self.config.model!r} now stands for {kind.__module__}.{kind.__name__}, "
                "whose scores differ from those of the scorer that this run was trained with. "
                "Import that scorer, or rename the one that clashes with it."
            )


def _kept_sources(start: Start, arrays: Arrays) -> dict[str, Arrays]:
    """An earlier path network read the given weights, so it serves only where those still apply."""
    kept = inside("kept_paths", arrays)
    return {"paths": kept} if kept and start.config.weights == "given" else {}


def _read_model(start: Start, arrays: Arrays, device: torch.device) -> LinkModel:
    with torch.random.fork_rng([]):
        scorer = build_scorer(start.flat.schema, start.config)
    vectors = arrays["encoded" if start.config.encoder else "entities"]
    for table in (vectors, arrays.get("served", vectors)):
        require(table.dtype == np.float32, "its vectors are not 32-bit floats")
        require(table.shape == vectors.shape, "its tables of vectors differ in shape")
    restore(scorer, inside("scorer", arrays))
    model = LinkModel(start.flat.schema, scorer, torch.from_numpy(vectors))
    model.fused = start.config.fused
    return model.to(device).eval()


def with_vectors(model: LinkModel, schema: Schema, vectors: torch.Tensor) -> LinkModel:
    """The same scorer, on other vectors or other entities."""
    scorer = model.scorer if schema is model.schema else copy(model.scorer)
    other = LinkModel(schema, scorer, vectors).eval()
    other.fused, other.packed = model.fused, {}
    return other


def context_of(
    start: Start, model: LinkModel | None, device: torch.device | str = "cpu"
) -> Context:
    """The graph on which a run is judged."""
    config = start.config
    if model is not None:
        model.trained_on, model.packed = start.flat.train, {}
    settings = config.seed, config.fused, config.paths, config.effort, config.text, config.weights
    context = Context(start.flat, start.scaling, model, start.rule_base, *settings, str(device))
    return context.moved(start.graph_with(), model) if start.flat.arriving else context


def restore[M: nn.Module](module: M, arrays: Arrays) -> M:
    try:
        module.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    except RuntimeError as error:
        reason = " ".join(str(error).split())
        raise InputError(f"The run's parameters do not fit its settings: {reason}") from None
    return module
