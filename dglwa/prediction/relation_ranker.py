"""Which relation joins two entities. Ranking entities does not teach that, so it has a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.search import locate
from dglwa._kernels.threads import one_torch_thread
from dglwa.errors import InputError
from dglwa.evaluation.metrics import rank_metrics
from dglwa.graph.triples import Triples
from dglwa.lazy import cached_property
from dglwa.prediction.combiner.folded_network import FoldedNetwork
from dglwa.prediction.context import Context
from dglwa.prediction.roles import rates_of

_ROWS_AT_ONCE = 1 << 18  # pairs times relations
_MOST_PAIRS, _RIVALS = 8000, 24
_BARRED = -1e4


class PairEvidence:
    """What one graph says for each relation of a pair."""

    def __init__(self, context: Context) -> None:
        self.context, self.schema, self.index = (
            context,
            context.flat.schema,
            context.rule_base.index,
        )

    @cached_property
    def _links(self) -> tuple[np.ndarray, Any]:
        """The linked pairs' sorted keys; and for each, the directed relations that hold."""
        from scipy.sparse import csr_array

        anchor, directed, answer = self.context.flat.train.queries(self.schema)
        keys, pair = np.unique(self.schema.key(anchor, 0, answer), return_inverse=True)
        shape = len(keys) + 1, 2 * self.schema.num_relations  # the last row is any other pair's
        return keys, csr_array((np.ones(len(pair), "f"), (pair, directed)), shape)

    @cached_property
    def _link_rates(self) -> Any:
        """How often each link comes with each other, on a pair."""
        return rates_of(self._links[1])

    def features(self, head: np.ndarray, tail: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(pairs, relations, features); and which relations could be new between each pair."""
        count, of_roles = self.schema.num_relations, self.context.roles.rates
        links = self._links[1][locate(self._links[0], self.schema.key(head, 0, tail))]
        columns = []
        for end, own in ((head, slice(count)), (tail, slice(count, None))):
            roles = self.context.roles.matrix[end]
            expected = (roles.sign() @ of_roles).toarray() / np.diff(roles.indptr).clip(min=1)[
                :, None
            ]
            columns += [np.log(expected[:, own] + 1e-4), np.log1p(roles.toarray()[:, own])]
        implied = (links @ self._link_rates).toarray()[:, :count]
        columns += [np.log(implied + 1e-3), np.log1p(self.index.sizes) + 0 * implied]
        relation = np.tile(np.arange(count, dtype=np.int32), len(head))
        ends = head.repeat(count), tail.repeat(count)
        if (model := self.context.model) is not None:
            for way in ((ends[0], relation, ends[1]), (ends[1], relation + count, ends[0])):
                scores = model.score_answers(*way).reshape(-1, count)
                columns += [scores, scores - scores.max(1, keepdims=True)]
        is_open = links.toarray()[:, :count] == 0
        for end, directed in zip(ends, (relation + count, relation), strict=True):
            is_open &= (self.schema.types_of(end) == self.schema.answer_types[directed]).reshape(
                -1, count
            )
        return np.stack(columns, 2, dtype=np.float32), is_open


@dataclass
class RelationRanker:
    """A softmax over the relations that a pair lacks, fitted on the validation facts."""

    network: FoldedNetwork

    @classmethod
    def fit(cls, evidence: PairEvidence, valid: Triples) -> "RelationRanker":
        context, lessons = evidence.context, []
        valid = valid[context.known.find(*valid.columns[:3]) < 0].sample(_MOST_PAIRS, context.seed)
        if not len(valid):
            raise InputError(
                "Ranking relations is learned from validation triples, and there are none."
            )
        for part in _parts(valid, evidence):
            matrix, is_open = evidence.features(part.head, part.tail)
            each, start = np.arange(len(part))[:, None], _start(matrix)
            # The true relation, then the rivals that are likeliest before any learning.
            start = np.where(is_open, start, _BARRED)
            order = np.where(np.arange(start.shape[1]) == part.relation[:, None], -np.inf, -start)
            kept = np.argsort(order, 1)[:, :_RIVALS]
            lessons.append((matrix[each, kept], start[each, kept].astype("f"), kept))
        inputs, starts, relations = (
            torch.from_numpy(np.concatenate(x)) for x in zip(*lessons, strict=True)
        )
        network = FoldedNetwork.new(
            inputs.flatten(0, 1), evidence.schema.num_relations, 32, context.seed
        )
        inputs = network.standardised(inputs)

        def loss(rows: Tensor, run: Any) -> Tensor:
            found = run(inputs[rows].flatten(1, 2)[:, :, None], relations[rows].flatten(1))
            return -(starts[rows] + found.view(*rows.shape, -1)).log_softmax(2)[:, :, 0].mean(1)

        with one_torch_thread():
            steps, decay = (
                int(np.clip(len(valid) // 20, 80, 300)),
                np.clip(500 / len(valid), 0.1, 5),
            )
            network.fit(valid.head, loss, steps, min(128, len(valid)), 0.02, decay)
        return cls(network)

    def log_shares(self, evidence: PairEvidence, head: np.ndarray, tail: np.ndarray) -> np.ndarray:
        """(pairs, relations): the log-chance of each, if the pair lacks one; or minus infinity."""
        matrix, is_open = evidence.features(head, tail)
        count = matrix.shape[1]
        relation = np.tile(np.arange(count), len(head))
        found = self.network.predict(
            matrix.reshape(len(relation), -1), relation, head.repeat(count)
        )
        logits = np.where(is_open, _start(matrix) + found.reshape(-1, count), _BARRED)
        return np.where(is_open, torch.from_numpy(logits).log_softmax(1).numpy(), -np.inf)

    def judge(self, evidence: PairEvidence, triples: Triples, facts: Triples) -> dict[str, Any]:
        """Filtered ranks of each triple's relation among those of the right types.

        The commonest relation first, and the embedding's own score, stand beside it.
        """
        context, schema = evidence.context, evidence.schema
        triples = triples[context.known.find(*triples.columns[:3]) < 0]
        if not len(triples):
            raise InputError("Train holds all of those triples, so there is no relation to find.")
        keys, ranks = np.sort(facts.keys(schema)), dict[str, list[np.ndarray]]()
        for part in _parts(triples, evidence):
            scores = {"served": self.log_shares(evidence, part.head, part.tail)}
            count = schema.num_relations
            every = Triples.of(
                part.head.repeat(count),
                np.tile(np.arange(count), len(part)),
                part.tail.repeat(count),
            )
            is_rival = np.isfinite(scores["served"]) & (
                locate(keys, every.keys(schema)) < 0
            ).reshape(-1, count)
            scores["popularity"] = np.broadcast_to(evidence.index.sizes, is_rival.shape)
            if context.model is not None:
                scores["embedding"] = context.model.score_triples(every).reshape(-1, count)
            for name, found in scores.items():
                own = found[np.arange(len(part)), part.relation, None]
                ranks.setdefault(name, []).append(
                    1 + (is_rival * ((found > own) + (found == own) / 2)).sum(1)
                )
        ones = np.ones(len(triples))
        figures = {name: rank_metrics(np.concatenate(x), ones, ones) for name, x in ranks.items()}
        figures = {
            name: {k: x[k] for k in ("mrr", "hits@1", "hits@3")} for name, x in figures.items()
        }
        return {"triples": len(triples), **figures.pop("served"), "baselines": figures}


def _start(matrix: np.ndarray) -> np.ndarray:
    """Before any learning, a relation is likely if both ends play roles that come with it."""
    return np.asarray(matrix[:, :, 0] + matrix[:, :, 2])


def _parts(triples: Triples, evidence: PairEvidence) -> list[Triples]:
    step = max(1, _ROWS_AT_ONCE // evidence.schema.num_relations)
    return [triples[first : first + step] for first in range(0, len(triples), step)]
