"""Popularity: the entities that answer a relation most often, whatever the anchor."""

from typing import Any

import numpy as np

from dglwa._kernels.search import Lists
from dglwa.arrays import Arrays
from dglwa.lazy import cached_property
from dglwa.nn.list_predictor import shortlist_sizes
from dglwa.prediction.forest import Features
from dglwa.prediction.sources.base import Pool, Source


class Popularity(Source):
    """Its features are all the plain counts around a candidate, so every combiner has it."""

    @cached_property
    def _reads_weights(self) -> bool:
        """It is saved, since a combiner needs the same features on every graph that it serves."""
        return self.context.origin.has_link_weights

    def state(self) -> Arrays:
        return {"reads_weights": np.array([self._reads_weights])}

    def load_state(self, arrays: Arrays) -> None:
        self._reads_weights = bool(arrays["reads_weights"].item())

    @cached_property
    def _commonest(self) -> Lists:
        """A list for each directed relation, commonest first."""
        index = self.context.rule_base.index
        directed, counts = self.schema.inverse(index.runs.relation), np.diff(index.runs.start)
        order = np.lexsort((-counts, directed))
        sizes = np.bincount(directed, minlength=2 * self.schema.num_relations)
        return Lists.packed(index.run_entity[order], sizes, counts[order].astype(np.float32))

    def find(self, anchor: np.ndarray, directed: np.ndarray, scratch: Any) -> Lists:
        lists, known = self._commonest.take(directed), self.known.known(anchor, directed)
        enough = lists.start + shortlist_sizes(known) + known.sizes + 1
        return lists._replace(stop=np.minimum(lists.stop, enough))

    @cached_property
    def _run_weights(self) -> Lists:
        """For each entity: its roles, with the mean rank of its links' weights in each, less 1."""
        roles, starts = self.context.roles.counts, self.context.rule_base.index.runs.start
        means = np.add.reduceat(self.context.link_ranks, starts[:-1]) / roles.values
        return roles._replace(values=means - 1)

    def features(self, pool: Pool, own: Lists) -> Features:
        index, back = self.context.rule_base.index, self.schema.inverse(pool.directed)
        degree, count = np.diff(self.known.starts), self.context.roles.counts.value_of
        triples, answers = np.tile(index.sizes, 2), self._commonest.sizes.clip(min=1)
        counts = {
            "known answers": count(pool.anchor, pool.directed),
            "times an answer": count(pool.answer, back),
            "anchor's times an answer": count(pool.anchor, back),
            "answer's own answers": count(pool.answer, pool.directed),
            "anchor's degree": degree[pool.anchor],
            "answer's degree": degree[pool.answer],
            "relation's size": triples[pool.directed],
            "relation's anchors for an answer": (triples / answers)[pool.directed],
            "relation's answers for an anchor": (triples / answers)[back],
            "is the anchor": pool.anchor == pool.answer,
        }
        features = {name: np.log1p(x, dtype=np.float32) for name, x in counts.items()}
        firsts = pool.lists.start[pool.lists.sizes > 0]
        affinity = self.context.roles.affinity(pool.anchor[firsts], pool.directed[firsts])
        sizes = np.diff(firsts, append=len(back))
        features["anchor's affinity"] = np.log(affinity + 1e-3).repeat(sizes)
        if self._reads_weights:
            features["anchor's weights"] = self._run_weights.value_of(pool.anchor, pool.directed)
            features["answer's weights"] = self._run_weights.value_of(pool.answer, back)
        return {"place": super().features(pool, own)["place"]} | features
