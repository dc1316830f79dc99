"""A trained run, as users hold it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import dgl
import numpy as np
import pyarrow as pa
from torch import Tensor, nn

from dglwa.arrays import inside
from dglwa.data.options import DataOptions
from dglwa.data.queries import only_relation, read_queries, read_triples
from dglwa.data.rows import records
from dglwa.errors import InputError, choose
from dglwa.evaluation.options import EvaluationOptions
from dglwa.graph.heterograph import to_heterograph
from dglwa.graph.triples import Triples
from dglwa.nn.predictor import Predictor
from dglwa.prediction.answers import Answerer
from dglwa.prediction.options import PredictOptions
from dglwa.prediction.sources.base import Source
from dglwa.prediction.sources.rules import RuleEvidence
from dglwa.progress import counted
from dglwa.run import transfer
from dglwa.run.tasks import TASKS
from dglwa.storage.export import export
from dglwa.storage.folder import RunFolder
from dglwa.storage.state import RunState, restore


class Run(RunState):
    """What `fit` and `load` return. Entities and relations are named by their labels.

    Its `model` is the trained `LinkModel`, and its `predictor` what `predict` serves. Both score
    the edges of any graph on the nodes of `graph`. It takes no parameters of a user's.

    Examples
    --------
    >>> run = dglwa.fit(g, dim=10, epochs=2)
    >>> best = run.predict(head="logging", relation="imports", top=3)
    >>> scores = run.model(run.graph)
    """

    encoder: nn.Module | None = None  # the trained module, if it was given to `fit` or `load`

    def __repr__(self) -> str:
        schema = self.flat.schema
        relations = counted(schema.num_relations, "relation")
        return f"Run({self.config.model}, {schema.num_entities:,} entities, {relations})"

    @property
    def predictor(self) -> Predictor:
        """The model with its blend and any reranker, as a callable from a graph to its scores."""
        return self.pipeline.predictor

    @property
    def weight_predictor(self) -> Predictor:
        """A callable from a graph to its edges' predicted weights, on the scaled range."""
        return self.pipeline.weight_predictor

    @property
    def sources(self) -> dict[str, Source]:
        """The sources of evidence in the blend, by name. Each is a predictor of its own."""
        return dict(self.pipeline.blend.sources)

    @property
    def graph(self) -> dgl.DGLGraph:
        """The data as a heterograph, with the run's split as masks."""
        return to_heterograph(self.flat)

    def embeddings(self) -> Tensor | dict[str, Tensor]:
        """A copy of the entity vectors on the CPU, in node order, for `g.ndata["h"] = ...`."""
        return self.model.embeddings()

    def evaluate(
        self,
        split: str = "test",
        task: str = "lp",
        negatives: Any = None,
        valid_negatives: Any = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Metrics, nested as in `metrics.json`.

        Parameters
        ----------
        task : str
            `lp`, `tc`, `weight`, `ndcg` or `calibration`.
        negatives, valid_negatives
            For `tc`: false triples for `split`, and for choosing the thresholds.
        options
            Any `evaluation` setting.
        """
        parsed = EvaluationOptions.parse(self.config.evaluation.model_dump() | options)
        if options.get("candidates") and task != "lp":
            raise InputError("Only the task lp takes candidates.")
        given = {}
        if negatives is not None or valid_negatives is not None:
            if task != "tc":
                raise InputError("Only the task tc takes negatives.")
            given = {"negatives": negatives, "valid_negatives": valid_negatives}
        choose("split", split, self.flat.splits)
        return {split: choose("task", task, TASKS)(self, split, parsed, **given)}

    def predict(
        self, head: Any = None, relation: Any = None, tail: Any = None, **options: Any
    ) -> list[dict[str, Any]]:
        """The best new triples, each with `score`, `probability` and `weight`.

        Give a head or a tail, for the best other ends; both, to score that triple; or neither,
        for the best triples of the whole relation. `options` are `top`, `candidates`,
        `include_known`, `rules`, `weights` and `share`.
        """
        return records(self.predict_table(head, relation, tail, **options))

    def predict_table(
        self, head: Any = None, relation: Any = None, tail: Any = None, **options: Any
    ) -> pa.Table:
        """`predict`, as an Arrow table."""
        schema, answerer = self.flat.schema, self._answerer(options)
        directed = schema.relation_ids([only_relation(schema) if relation is None else relation])
        head = schema.label_of(head, schema.inverse(directed[0]))
        tail = schema.label_of(tail, directed[0])
        if head is None and tail is None:
            return answerer.search(int(directed[0]))
        if head is not None and tail is not None:
            ends = schema.entity_ids([head, tail], np.append(schema.inverse(directed), directed))
            return next(answerer.score(Triples.of(ends[:1], directed, ends[1:])))
        directed = schema.inverse(directed) if head is None else directed
        anchor = schema.entity_ids([tail if head is None else head], schema.inverse(directed))
        return pa.concat_tables(answerer.answer(anchor, directed)).drop_columns("query")

    def predict_many(
        self, queries: Any, data: dict[str, Any] | None = None, **options: Any
    ) -> Iterator[pa.Table]:
        """Stream answers to a file, data frame or list of queries like `(head, relation, "?")`."""
        return self._answerer(options).answer(
            *read_queries(self.flat.schema, queries, DataOptions.parse(data or {}))
        )

    def score(self, triples: Any, **options: Any) -> list[dict[str, Any]]:
        """One row for each triple of a file, data frame or list, in order."""
        return records(pa.concat_tables(self.score_many(triples, **options)))

    def score_many(
        self, triples: Any, data: dict[str, Any] | None = None, **options: Any
    ) -> Iterator[pa.Table]:
        """`score`, streamed as Arrow tables."""
        return self._answerer(options).score(
            read_triples(self.flat.schema, triples, DataOptions.parse(data or {}))
        )

    def _answerer(self, options: dict[str, Any]) -> Answerer:
        if hasattr(options.get("candidates"), "tolist"):
            options = options | {"candidates": options["candidates"].tolist()}
        return Answerer(self.pipeline, PredictOptions.parse(options), self.config.evaluation.share)

    def explain(self, head: Any, relation: Any, tail: Any, examples: int = 3) -> dict[str, Any]:
        """The triple's prediction; the splits it is `known_in`; and the `rules` that infer it.

        A rule's `because` has up to `examples` sets of training triples that match its body.
        """
        schema, context = self.flat.schema, self.pipeline.context
        (number,) = schema.relation_ids([relation])
        head = schema.label_of(head, schema.inverse(number))
        tail = schema.label_of(tail, number)
        triple = read_triples(schema, [(head, schema.relations[number], tail)], DataOptions())
        known_in = [name for name, part in self.flat.splits.items() if part.holds(triple)]
        if self.rules is None:  # they are mined for this call, and the run stays as it is
            context = replace(context, rule_base=replace(context.rule_base))
        sources = {"rules": RuleEvidence(context)} | self.sources
        reasons = {name: source.explain(triple, examples) for name, source in sources.items()}
        return records(next(self._answerer({}).score(triple)))[0] | {"known_in": known_in} | reasons

    def on_graph(self, graph: dgl.DGLGraph) -> "Run":
        """The same model on another graph with `ndata["feat"]`, whose entities may be new."""
        start, pipeline = transfer.on_graph(self, graph, self.encoder)
        return Run(start, self.parameters, pipeline, replace(self.record, metrics={}))

    def export(self, out: str | Path) -> None:
        """Write `entities.npy` and `relations.npy`, with their labels in `.txt` files."""
        export(self.model, out)

    def save(self, out: str | Path) -> None:
        """Write a run folder. Only one that `fit(out=...)` wrote can be resumed."""
        folder = RunFolder(out)
        with folder.claimed(resume=False):
            folder.write_start(self.start)
            self.write(folder)


def load(path: str | Path, device: str = "auto", encoder: nn.Module | None = None) -> Run:
    """Open a run folder. It executes no code from there, and changes nothing there.

    Parameters
    ----------
    path
        The folder. A scorer, loss or source of your own must be imported first.
    device : str
        `auto`, `cpu`, `cuda` or `cuda:N`.
    encoder : torch.nn.Module
        A module like the one that was given to `fit`, to get its trained parameters back.
        Predicting does not need it.

    Examples
    --------
    >>> dglwa.fit(g, dim=10, epochs=1).save("saved")
    >>> run = dglwa.load("saved")
    """
    run = Run.read(path, device)
    run.encoder = None if encoder is None else restore(encoder, inside("encoder", run.parameters))
    return run
