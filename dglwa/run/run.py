"""A trained run, as users hold it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dgl
import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from dglwa.arrays import inside, require
from dglwa.data.options import DataOptions
from dglwa.data.queries import only_relation, read_queries, read_triples
from dglwa.data.rows import records
from dglwa.errors import InputError, choose
from dglwa.evaluation.options import EvaluationOptions
from dglwa.graph.convert import to_heterograph
from dglwa.graph.triples import Triples
from dglwa.nn.link_model import Model
from dglwa.prediction.answers import Predictor
from dglwa.prediction.options import PredictOptions
from dglwa.progress import counted
from dglwa.run.explain import explain
from dglwa.run.restore import encode_graph, restore
from dglwa.run.tasks import TASKS
from dglwa.storage.export import export
from dglwa.storage.folder import RunFolder, Start
from dglwa.storage.state import Trained
from dglwa.training.trainer import build_scorer, resolve_device


class Run(Trained):
    """What `fit` and `load` return. Entities and relations are named by their labels."""

    encoder: nn.Module | None = None  # the trained module, if it was given to `fit` or `load`

    def __repr__(self) -> str:
        schema = self.flat.schema
        relations = counted(schema.num_relations, "relation")
        return f"Run({self.config.model}, {schema.num_entities:,} entities, {relations})"

    @property
    def metrics(self) -> dict[str, Any]:
        """As in `metrics.json`."""
        return dict(self.facts["metrics"])

    @property
    def history(self) -> list[dict[str, Any]]:
        """Each epoch's loss and, where it was validated, `mrr` and `wa_mrr`."""
        return list(self.facts["history"])

    @property
    def graph(self) -> dgl.DGLGraph:
        """The data as a heterograph, with the run's split as masks."""
        return to_heterograph(self.flat)

    def embeddings(self) -> Tensor | dict[str, Tensor]:
        """A copy of the entity vectors on the CPU, in node order, for `g.ndata["h"] = ...`."""
        schema = self.flat.schema
        vectors = self.model.entities.to("cpu", copy=True)
        if len(schema.node_types) == 1 or schema.is_homogeneous:
            return vectors
        return {node_type: vectors[schema.id_range(node_type)] for node_type in schema.node_types}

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
        given = {
            name: source
            for name, source in (("valid", valid_negatives), (split, negatives))
            if source is not None
        }
        if options.get("candidates") and task != "lp":
            raise InputError("Only the task lp takes candidates.")
        if given and task != "tc":
            raise InputError("Only the task tc takes negatives.")
        if given and "valid" not in given:
            raise InputError(
                "Thresholds must be chosen on negatives like the ones they will judge. Give "
                "--valid-negatives too."
            )
        own = [
            {
                name: read_triples(self.flat.schema, source, DataOptions())
                for name, source in given.items()
            }
        ]
        return {split: choose("task", task, TASKS)(self, split, parsed, *own * bool(given))}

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
        schema, predictor = self.flat.schema, self._predictor(options)
        directed = schema.relation_ids([only_relation(schema) if relation is None else relation])
        if head is None and tail is None:
            return predictor.search(int(directed[0]))
        if head is not None and tail is not None:
            ends = schema.entity_ids([head, tail], np.append(schema.inverse(directed), directed))
            return next(predictor.score(Triples.of(ends[:1], directed, ends[1:])))
        directed = schema.inverse(directed) if head is None else directed
        anchor = schema.entity_ids([tail if head is None else head], schema.inverse(directed))
        return pa.concat_tables(predictor.answer(anchor, directed)).drop_columns("query")

    def predict_many(
        self, queries: Any, data: dict[str, Any] | None = None, **options: Any
    ) -> Iterator[pa.Table]:
        """Stream answers to a file, data frame or list of queries like `(head, relation, "?")`."""
        return self._predictor(options).answer(
            *read_queries(self.flat.schema, queries, DataOptions.parse(data or {}))
        )

    def score(self, triples: Any, **options: Any) -> list[dict[str, Any]]:
        """One row for each triple of a file, data frame or list, in order."""
        return records(pa.concat_tables(self.score_many(triples, **options)))

    def score_many(
        self, triples: Any, data: dict[str, Any] | None = None, **options: Any
    ) -> Iterator[pa.Table]:
        """`score`, streamed as Arrow tables."""
        return self._predictor(options).score(
            read_triples(self.flat.schema, triples, DataOptions.parse(data or {}))
        )

    def _predictor(self, options: dict[str, Any]) -> Predictor:
        if hasattr(options.get("candidates"), "tolist"):
            options = options | {"candidates": options["candidates"].tolist()}
        return Predictor(self, PredictOptions.parse(options))

    def explain(self, head: Any, relation: Any, tail: Any, examples: int = 3) -> dict[str, Any]:
        """The triple's prediction; the splits it is `known_in`; and the `rules` that infer it.

        A rule's `because` has up to `examples` sets of training triples that match its body.
        """
        triple = [(head, relation, tail)]
        return self.score(triple)[0] | explain(
            self, read_triples(self.flat.schema, triple, DataOptions()), examples
        )

    def on_graph(self, graph: dgl.DGLGraph) -> "Run":
        """The same model on another graph with `ndata["feat"]`, whose entities may be new."""
        flat, model = encode_graph(self, graph, self.encoder)
        kept = {
            name: array
            for name, array in self.arrays.items()
            if name not in ("train_weight", "ranks")
        }
        return Run(
            self.config,
            flat,
            self.scaling,
            model,
            kept | {"encoded": model.entities.cpu().numpy()},
            self.facts | {"metrics": {}},
        )

    def export(self, out: str | Path) -> None:
        """Write `entities.npy` and `relations.npy`, with their labels in `.txt` files."""
        export(self.model, out)

    def save(self, out: str | Path) -> None:
        """Write a run folder. Only one that `fit(out=...)` wrote can be resumed."""
        folder = RunFolder(out)
        with folder.claimed(resume=False):
            folder.write_start(Start(self.config, self.flat, self.scaling, self.seen))
            self.write_results(folder)

    def write_results(self, folder: RunFolder) -> None:
        folder.write("model", self.arrays, self.facts)
        folder.write_json("metrics.json", self.metrics)
        if self.rules is not None:
            self.rules.write(folder.path / "rules.tsv")


def load(path: str | Path, device: str = "auto", encoder: nn.Module | None = None) -> Run:
    """Open a run folder. It executes no code from there.

    A scorer of your own must be imported first. An `encoder` module gets its trained parameters
    back; predicting does not need it.
    """
    folder = RunFolder(path)
    start = folder.read_start()
    config, flat = start.config, start.flat
    if not folder.has("model"):
        raise InputError(
            f"{path} has not finished training. Continue it with: dglwa train DATA --out {path} "
            "--resume"
        )
    arrays, facts = folder.read("model")
    with torch.random.fork_rng([]):
        scorer = build_scorer(flat.schema, config)
    where = resolve_device(device)
    with folder.reading("model.safetensors"):
        restore(scorer, inside("scorer", arrays))
        entities = torch.from_numpy(arrays["encoded" if "encoded" in arrays else "entities"])
        fits = entities.shape == (flat.schema.num_entities, scorer.in_feats)
        require(fits and entities.dtype == torch.float32, "its vectors do not fit the graph")
        model = Model(flat.schema, scorer.to(where), entities.to(where))
        run = Run(config, flat, start.scaling, model, arrays, facts, start.seen)
        run.check_arrays()
    run.encoder = None if encoder is None else restore(encoder, inside("encoder", arrays))
    return run
