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
from dglwa.data.options import OF_WEIGHTS, DataOptions
from dglwa.data.queries import only_relation, read_facts, read_queries, read_triples
from dglwa.data.rows import records
from dglwa.errors import InputError, choose
from dglwa.evaluation.options import EvaluationOptions
from dglwa.graph.heterograph import to_heterograph
from dglwa.graph.triples import Triples
from dglwa.lazy import cached_property
from dglwa.nn.link_model import LinkModel
from dglwa.nn.predictor import Predictor
from dglwa.prediction.answers import Answerer
from dglwa.prediction.explanation import explain
from dglwa.prediction.options import PredictOptions
from dglwa.prediction.similarity import most_similar
from dglwa.prediction.sources.base import Source
from dglwa.progress import counted, log
from dglwa.run import transfer
from dglwa.run.audit import Audit, AuditOptions
from dglwa.run.tasks import TASKS
from dglwa.storage.export import export
from dglwa.storage.folder import RunFolder
from dglwa.storage.state import RunState, restore


class Run(RunState):
    """What `fit` and `load` return. Entities and relations are named by their labels.

    Its `model` and its `predictor`, which combines all the sources, are those that were judged.
    They know only the training edges, and score the edges of any graph on the nodes of `graph`.
    Predictions and `embeddings` also draw on the facts that the run itself held out.
    It takes no parameters of a user's.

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
        """The combined sources, as a callable from a graph to its scores.

        It was fitted on the validation edges, so judge it on others.
        """
        return self.pipeline.predictor

    @property
    def weight_predictor(self) -> Predictor:
        """A callable from a graph to its edges' predicted weights, on the scaled range."""
        return self.pipeline.weight_predictor

    @property
    def sources(self) -> dict[str, Source]:
        """The sources of evidence that it combines, by name. Each is a predictor of its own."""
        return self.pipeline.sources

    @property
    def graph(self) -> dgl.DGLGraph:
        """The data as a heterograph, with the run's split as masks."""
        return to_heterograph(self.flat)

    def embeddings(self) -> Tensor | dict[str, Tensor]:
        """A copy of the entity vectors on the CPU, in node order, for `g.ndata["h"] = ...`."""
        return self._embedding().embeddings()

    def _embedding(self) -> LinkModel:
        if self.served_model is None:
            raise InputError("This run has no vectors for its entities: it answers by their links.")
        return self.served_model

    def evaluate(
        self,
        split: str = "test",
        task: str = "lp",
        negatives: Any = None,
        valid_negatives: Any = None,
        on: Any = None,
        triples: Any = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Metrics, nested as in `metrics.json`.

        Parameters
        ----------
        task : str
            `lp`, `tc`, `weight`, `ndcg`, `relation` or `calibration`.
        negatives, valid_negatives
            For `tc`: false triples for `split`, and for choosing the thresholds.
        on
            Another graph, split, whose entities may all be new: see `on_graph`.
        triples
            A file, data frame or list of your own test triples, in place of the run's.
        options
            Any `evaluation` setting.
        """
        if on is not None or triples is not None:
            other = self if on is None else self.on_graph(on)
            other = other if triples is None else other._tested_on(triples)
            return other.evaluate(split, task, negatives, valid_negatives, **options)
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

    def _tested_on(self, source: Any) -> "Run":
        """The run as it was judged, with other test triples. Its own test triples still filter."""
        flat, options = (
            self.flat,
            DataOptions.parse(self.config.data.model_dump(include=OF_WEIGHTS)),
        )
        triples = read_facts(flat, source, options)
        if count := self.pipeline.is_fact(triples).sum():
            log.warning(
                "The run trained on %s of these triples, so read the clean figures.", f"{count:,}"
            )
        start = replace(self.start, flat=replace(flat, test=triples, unjudged=flat.test))
        return Run(start, self.parameters, self.pipeline, self.record, parent=self)

    def predict(
        self, head: Any = None, relation: Any = None, tail: Any = None, **options: Any
    ) -> list[dict[str, Any]]:
        """The best new triples, each with `score`, `probability`, and `weight` with its interval.

        Give a head or a tail, for the best other ends; both, to score that triple; or neither,
        for the best triples of the whole relation. Both ends with no relation give the likeliest
        relations between them. `options` are `top`, `by`, `candidates`,
        `include_known`, `unlinked`, `rules`, `weights`, and `missing` or `share`.
        """
        return records(self.predict_table(head, relation, tail, **options))

    def predict_table(
        self, head: Any = None, relation: Any = None, tail: Any = None, **options: Any
    ) -> pa.Table:
        """`predict`, as an Arrow table."""
        schema, answerer = self.flat.schema, self._answerer(options)
        if relation is None and schema.num_relations > 1 and head is not None and tail is not None:
            ends = schema.entity_ids([head, tail])
            return answerer.relations(self.relation_ranker, ends[:1], ends[1:])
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
        return Answerer(self.served, PredictOptions.parse(options), self.config.evaluation.share)

    def explain(self, head: Any, relation: Any, tail: Any, examples: int = 3) -> dict[str, Any]:
        """The triple's prediction; the splits it is `known_in`; and the reasons for it.

        `sources` has each one's share of the score, and `paths` the `examples` strongest paths. Of
        the `rules` that infer it, each has up to `examples` sets of facts in `because`.
        """
        schema = self.flat.schema
        (number,) = schema.relation_ids([only_relation(schema) if relation is None else relation])
        head = schema.label_of(head, schema.inverse(number))
        tail = schema.label_of(tail, number)
        triple = read_triples(schema, [(head, schema.relations[number], tail)], DataOptions())
        return explain(self._answerer({}), self.flat, triple, examples)

    def audit(self, top: int = 100, by: str = "support") -> list[dict[str, Any]]:
        """The graph's own facts that the rest of it supports least, each with its `reason`.

        With `by="weight"`, those whose weight is most surprising. The most doubtful comes first.
        """
        return records(self.audit_table(top, by))

    def audit_table(self, top: int = 100, by: str = "support") -> pa.Table:
        """`audit`, as an Arrow table."""
        return self._audit.table(AuditOptions.parse({"top": top, "by": by}))

    @cached_property
    def _audit(self) -> Audit:
        return Audit(self)

    def similar(self, entity: Any, top: int = 10) -> list[dict[str, Any]]:
        """The entities of its type that are most like this one, by their vectors' cosine."""
        return records(self.similar_table(entity, top))

    def similar_table(self, entity: Any, top: int = 10) -> pa.Table:
        """`similar`, as an Arrow table."""
        return most_similar(self._embedding(), int(self.flat.schema.entity_ids([entity])[0]), top)

    def on_graph(self, graph: Any) -> "Run":
        """The run on another graph with the same relations, whose entities may all be new.

        It answers by the sources that need no vectors or, after training with an encoder and node
        features, by those features too. `graph` is anything that `read_graph` takes.
        """
        return self._moved(*transfer.on_graph(self.parent or self, graph, self.encoder))

    def adding(self, facts: Any = None, **data: Any) -> "Run":
        """The run with more facts, and any new entities in them, without training again.

        `facts` is anything that `read_graph` takes, and `data` says how to read it. `nodes` there
        names a node table, which may bring entities that have only a text.
        """
        run = self._moved(*transfer.adding(self, facts, DataOptions.parse(data), self.encoder))
        run.parent = self.parent or self
        return run

    def _moved(self, *parts: Any) -> "Run":
        run = Run(*parts, replace(self.record, metrics={}))  # type: ignore[call-arg]
        run.encoder = self.encoder
        return run

    def export(self, out: str | Path) -> None:
        """Write `entities.npy` and `relations.npy`, with their labels in `.txt` files."""
        export(self._embedding(), out)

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
