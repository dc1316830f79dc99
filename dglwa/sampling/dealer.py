"""Deals each epoch into blocks of batches, with their negatives and coefficients.

A block depends only on the seed, the epoch and its place, so a resumed run needs no random state.
"""

from dataclasses import replace

import numpy as np

from dglwa._kernels.search import Lists, group_rows
from dglwa._kernels.tiles import round_up
from dglwa._kernels.train.sampling import fill_examples, fill_negatives, fill_shuffled, put_nearby
from dglwa.errors import InputError
from dglwa.graph.adjacency import Adjacency
from dglwa.graph.schema import Schema
from dglwa.graph.triples import Triples
from dglwa.nn.link_model import as_examples
from dglwa.sampling.batch import Batch
from dglwa.training.group import SINGLE_PROCESS, Group
from dglwa.training.options import TrainingOptions

_PAIRS_IN_BLOCK = 1 << 20
_BATCHES_IN_BLOCK = 512


class Sampler:
    """`triples.weight` must be scaled already. Each rank deals from its own share of them.

    Given `non_links`, each example has one more negative: a known non-link, if its query has any.
    """

    def __init__(
        self,
        schema: Schema,
        triples: Triples,
        options: TrainingOptions,
        group: Group = SINGLE_PROCESS,
        non_links: Triples | None = None,
    ) -> None:
        self.schema, self.options, self.rank = schema, options, group.rank
        self.mean_weight = float(triples.weight.mean(dtype=float))
        self.rows = schema.num_relations * (2 if options.reciprocal else 1)
        self.adjacency = Adjacency(schema, triples) if options.filtered or options.nearby else None
        self.non_links = Adjacency(schema, non_links) if non_links else None
        self.own = (
            options.nearby + bool(non_links) + (0 if options.shared else int(options.negatives))
        )
        self.head_share = np.full(schema.num_relations, 0.5, np.float32)
        if options.sampler == "bernoulli":
            self.head_share = bernoulli_shares(schema, triples)
        self._check_negatives_exist(triples)
        self.degree = np.bincount(
            np.append(triples.head, triples.tail), minlength=schema.num_entities
        )
        if group.size > 1:
            # Ranks must take equally many steps, so the last shares wrap round.
            triples = triples[
                np.arange(group.rank, round_up(len(triples), group.size), group.size) % len(triples)
            ]
        # One row to a triple, so that a shuffled read costs one cache miss.
        self.table = np.stack([*triples.columns[:3], triples.weight.view(np.int32)], 1)
        self.size = len(triples) * (2 if options.shared else 1)
        per_batch = options.batch_size * max(1, self.own)
        self.block_size = options.batch_size * int(
            np.clip(_PAIRS_IN_BLOCK // per_batch, 1, _BATCHES_IN_BLOCK)
        )
        self.blocks = -(-self.size // self.block_size)
        self._order_of: tuple[int, np.ndarray] = (0, np.empty(0, np.int32))

    def _check_negatives_exist(self, triples: Triples) -> None:
        sizes = np.diff(self.schema.offsets)[self.schema.answer_types]
        if not self.options.filtered and sizes.min() > 1:
            return
        anchor, directed, answer = triples.queries(self.schema)
        known = self._known(anchor, directed, answer)
        full = (known.stop - known.start >= sizes[directed]).reshape(2, -1).all(0)
        for i in np.flatnonzero(full)[:1]:
            head, tail = self.schema.entity_labels([triples.head[i], triples.tail[i]]).to_pylist()
            raise InputError(
                f"({head}, {self.schema.relations[triples.relation[i]]}, {tail}) has no negative: "
                "every other head or tail makes a training triple too. Set filtered = false, or "
                "leave this relation out."
            )

    def _known(self, anchor: np.ndarray, directed: np.ndarray, answer: np.ndarray) -> Lists:
        if self.adjacency and self.options.filtered:
            return self.adjacency.known(anchor, directed)
        bounds = np.arange(len(answer) + 1)
        return Lists(answer, bounds[:-1], bounds[1:])

    def _order(self, epoch: int) -> np.ndarray:
        if self._order_of[0] != epoch:
            order = np.empty(self.size, np.int32)
            fill_shuffled(order, self._seeds(epoch, self.blocks)[0])
            self._order_of = (epoch, order)
        return self._order_of[1]

    def _seeds(self, epoch: int, block: int) -> np.ndarray:
        return np.random.SeedSequence([self.options.seed, self.rank, epoch, block]).generate_state(
            3, np.uint64
        )

    def block(self, epoch: int, block: int) -> list[Batch]:
        """Batches with shared negatives; or else one long batch, to be cut by `batch_size`."""
        options, seeds = self.options, self._seeds(epoch, block)
        order = self._order(epoch)[block * self.block_size : (block + 1) * self.block_size]
        columns = np.empty((4, len(order)), np.int32)
        fill_examples(columns, self.table, order, options.shared, self.head_share, seeds[0])
        anchor, directed, answer, bits = columns
        known, weight = self._known(anchor, directed, answer), bits.view(np.float32)
        negatives = np.empty((len(order), self.own), np.int32)
        low, high = self.schema.answer_range(np.arange(2 * self.schema.num_relations))
        if self.own:
            while not fill_negatives(negatives, directed, low, high, known, seeds[1]):
                # Every entity answers some query here, so its triple is asked from the other side.
                full = known.stop - known.start >= (high - low)[directed]
                anchor[full], answer[full] = answer[full], anchor[full]
                directed[full] = self.schema.inverse(directed[full])
                known = self._known(anchor, directed, answer)
        if self.adjacency and options.nearby:
            answers = known if options.filtered else self.adjacency.known(anchor, directed)
            queries = anchor, directed, low, high, answers
            put_nearby(negatives, options.nearby, *queries, self.adjacency.starts, seeds[2])
        if self.non_links:
            false = self.non_links.known(anchor, directed)
            rows = np.flatnonzero(false.stop > false.start)
            drawn = np.random.default_rng(seeds[2]).integers(false.start[rows], false.stop[rows])
            negatives[rows, -1] = false.ids[drawn]
        coefficients = options.coefficients(weight, self.mean_weight, epoch)
        whole = Batch(
            as_examples(anchor, directed, answer, self.rows),
            np.zeros(0, np.int32),
            negatives,
            np.zeros(self.own, np.float32),
            known,
            coefficients,
            weight,
        )
        return (
            self._share(whole, directed, np.random.default_rng(seeds[1]))
            if options.shared
            else [whole]
        )

    def _share(self, whole: Batch, directed: np.ndarray, rng: np.random.Generator) -> list[Batch]:
        """A batch asks for one node type, so that its negatives can be of that type."""
        size, batches = self.options.batch_size, []
        for group in group_rows(self.schema.answer_types[directed]):
            low, high = self.schema.answer_range(directed[group[0]])
            popular = whole.examples.answer[group], int(self.degree[low:high].sum())
            for first in range(0, len(group), size):
                drawn, offsets = self._draw(int(low), int(high), *popular, rng)
                offsets = np.append(offsets, whole.offsets)
                batch = whole.take(group[first : first + size])
                batches.append(replace(batch, shared=drawn, offsets=offsets))
        return [batches[i] for i in rng.permutation(len(batches))]

    def _draw(
        self, low: int, high: int, answers: np.ndarray, degrees: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sorted negatives from a range of ids, and the offsets of their scores.

        An entity drawn twice as often as under a uniform draw must count half in the softmax.
        """
        count, popular = self.options.negatives, self.options.popular
        if count == "all" or count >= high - low:
            return np.arange(low, high, dtype=np.int32), np.zeros(high - low, np.float32)
        drawn = rng.integers(low, high, count, np.int32)
        drawn[: round(popular * count)] = answers[
            rng.integers(len(answers), size=round(popular * count))
        ]
        drawn.sort()
        return drawn, -np.log(
            1 - popular + popular * (high - low) / degrees * self.degree[drawn]
        ).astype(np.float32)


def bernoulli_shares(schema: Schema, triples: Triples) -> np.ndarray:
    """How often to corrupt each relation's head: tph / (tph + hpt) (Wang et al. 2014)."""
    heads, tails = (
        np.bincount(
            np.unique(ends.astype(np.int64) * schema.num_relations + triples.relation)
            % schema.num_relations,
            minlength=schema.num_relations,
        )
        for ends in (triples.head, triples.tail)
    )
    return (tails / np.maximum(heads + tails, 1)).astype(np.float32)
