"""How many answers a query still lacks, which makes the scores of different queries comparable."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dglwa._kernels.threads import one_torch_thread
from dglwa.prediction.census import Queries
from dglwa.prediction.combiner.folded_network import FoldedNetwork
from dglwa.prediction.sources.base import Pool

_WIDTH, _BATCH, _RATE, _STEPS = 32, 512, 0.02, 150
EXTRA_INPUTS = 3


class Outlook(NamedTuple):
    """Each candidate's log-share of its query's pool; and a summary of each pool."""

    log_shares: np.ndarray
    surest: np.ndarray  # the largest share in each pool, of a candidate that can be judged
    summary: np.ndarray

    @classmethod
    def of(
        cls, pool: Pool, matrix: np.ndarray, logits: np.ndarray, is_judged: np.ndarray
    ) -> "Outlook":
        """The summary is the features of the likely answers, and how far those stand out."""
        from scipy.sparse import csr_array

        queries = len(pool.lists.start)
        mass = np.exp(logits.clip(-60, 60), dtype=float) * is_judged
        total = np.bincount(pool.query, mass, queries) + 1e-12
        shares = (mass / total[pool.query]).astype(np.float32)
        bounds = np.append(pool.lists.start, len(shares))
        typical = (
            csr_array((shares, np.arange(len(shares)), bounds), (queries, len(shares))) @ matrix
        )
        log_shares = (logits - np.log(total)[pool.query]).astype(np.float32)
        entropy = -np.bincount(pool.query, shares * log_shares, queries)
        extra = np.log(total), entropy, np.log1p(pool.lists.sizes)
        surest = np.zeros(queries)
        np.maximum.at(surest, pool.query, shares)
        return cls(log_shares, surest, np.column_stack([typical, *extra]).astype(np.float32))


@dataclass
class Demand:
    """A Poisson regression of the count of held-out answers in a pool."""

    network: FoldedNetwork
    usual: float  # the logarithm of the mean count

    @classmethod
    def fit(
        cls, queries: Queries, summary: np.ndarray, counts: np.ndarray, relations: int, seed: int
    ) -> "Demand":
        inputs = torch.from_numpy(summary)
        network = FoldedNetwork.new(inputs, relations, _WIDTH, seed)
        found = max(queries.weight @ counts, 0.5)
        usual = float(np.log(found / queries.weight.sum()))
        weight = torch.from_numpy(queries.weight * len(counts) / found).float()
        inputs, directed = network.standardised(inputs), torch.from_numpy(queries.directed).long()
        true = torch.from_numpy(counts).float()

        def loss(rows: Tensor, run: Any) -> Tensor:
            logs = usual + run(inputs[rows][:, :, None], directed[rows])[:, :, 0]
            return (weight[rows] * (logs.clamp(max=10).exp() - true[rows] * logs)).mean(1)

        decay = np.clip(1500 / max(1, int(np.count_nonzero(counts))), 0.1, 20)
        with one_torch_thread():
            network.fit(queries.anchor, loss, _STEPS, min(_BATCH, len(counts)), _RATE, decay)
        return cls(network, usual)

    def log_counts(self, summary: np.ndarray, directed: np.ndarray, anchor: Any = None) -> Any:
        """With an `anchor` for each query, they are cross-validated."""
        return self.network.predict(summary, directed, anchor) + np.float32(self.usual)
