"""Small networks side by side, each fitted without one fold of the entities.

Their mean answers new queries. A validation query goes to the one that never saw its anchor, so
that validation stays a fair judge.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dglwa.adam import Adam
from dglwa.arrays import Arrays, check_floats, require

FOLDS = 4
_ROWS_AT_ONCE = 2048  # which stay in the cache
_LIMIT = 6.0  # in standard deviations; an input beyond what was seen must not decide alone

# Given each network's rows of the examples, and a way to run the networks: the mean loss of each.
Loss = Callable[[Tensor, Callable[[Tensor, Tensor], Tensor]], Tensor]


def fold_of(anchor: np.ndarray) -> np.ndarray:
    return anchor % FOLDS


@dataclass
class FoldedNetwork:
    """A linear model, plus two hidden layers that also know the relation. It starts at 0."""

    centre: Tensor
    spread: Tensor
    parameters: dict[str, Tensor]

    @staticmethod
    def _shapes(inputs: int, relations: int, width: int) -> dict[str, tuple[int, ...]]:
        shapes = {"linear": (inputs, 1), "first": (inputs, width), "first offset": (1, width)}
        shapes |= {"relation": (relations, width), "second": (width, width // 2)}
        shapes |= {"second offset": (1, width // 2), "last": (width // 2, 1), "offset": (1, 1)}
        return {name: (FOLDS, *shape) for name, shape in shapes.items()}

    @classmethod
    def new(cls, sample: Tensor, relations: int, width: int, seed: int) -> "FoldedNetwork":
        """`sample` has typical inputs in its rows."""
        generator, shapes = (
            torch.Generator().manual_seed(seed),
            cls._shapes(sample.shape[1], relations, width),
        )
        parameters = {name: torch.zeros(shape) for name, shape in shapes.items()}
        for name in ("first", "second"):
            parameters[name].normal_(0, shapes[name][1] ** -0.5, generator=generator)
        spread = sample.std(0, correction=0)
        return cls(sample.mean(0), torch.where(spread > 1e-4, spread, torch.inf), parameters)

    def standardised(self, inputs: Tensor) -> Tensor:
        return (inputs - self.centre).div_(self.spread).clamp_(-_LIMIT, _LIMIT)

    def run(self, standard: Tensor, directed: Tensor, folds: slice = slice(None)) -> Tensor:
        """`standard` is (folds, queries, rows, inputs), and `directed` is (folds, queries)."""
        p = {name: values[folds] for name, values in self.parameters.items()}
        flat, width = standard.flatten(1, 2), p["first"].shape[2]
        relation = p["relation"].gather(1, directed[:, :, None].expand(-1, -1, width))
        hidden = (flat @ p["first"]).view(*standard.shape[:3], width)
        hidden = hidden.add_((relation + p["first offset"])[:, :, None]).relu_().flatten(1, 2)
        hidden = torch.baddbmm(p["second offset"], hidden, p["second"]).relu_()
        out = torch.baddbmm(p["offset"], flat, p["linear"]) + hidden @ p["last"]
        return out.view(standard.shape[:3])

    def fit(
        self, anchor: np.ndarray, loss: Loss, steps: int, batch: int, rate: float, decay: float
    ) -> None:
        """There is an example for each of `anchor`."""
        rng, fold = np.random.default_rng(0), fold_of(anchor)
        others = [np.flatnonzero(fold != own) for own in range(FOLDS)]
        if not all(map(len, others)):
            return
        rounds = [range(1 + steps * batch // len(rows)) for rows in others]
        orders = [
            np.concatenate([rng.permutation(rows) for _ in passes])[: steps * batch]
            for rows, passes in zip(others, rounds, strict=True)
        ]
        trained = [values.requires_grad_() for values in self.parameters.values()]
        optimizer = Adam(trained, decay)
        with torch.enable_grad():
            for step, rows in enumerate(torch.from_numpy(np.stack(orders)).split(batch, 1)):
                loss(rows, self.run).sum().backward()
                optimizer.step(rate * (1 - step / steps))
        self.parameters = {name: values.detach() for name, values in self.parameters.items()}

    def predict(self, inputs: np.ndarray, directed: np.ndarray, anchor: Any = None) -> np.ndarray:
        """For each row, the networks' mean; or, given its `anchor`, that of its own fold."""
        out = np.zeros(len(inputs), np.float32)
        for own in [None] if anchor is None else range(FOLDS):
            every = np.arange(len(out)) if own is None else np.flatnonzero(fold_of(anchor) == own)
            folds = slice(None) if own is None else slice(own, own + 1)
            for rows in np.split(every, range(_ROWS_AT_ONCE, len(every), _ROWS_AT_ONCE)):
                out[rows] = self._mean(torch.from_numpy(inputs[rows]), directed[rows], folds)
        return out

    def _mean(self, inputs: Tensor, directed: np.ndarray, folds: slice = slice(None)) -> Tensor:
        count = len(range(FOLDS)[folds])
        standard = self.standardised(inputs)[None, :, None].expand(count, -1, -1, -1)
        relation = torch.from_numpy(directed).long().expand(count, -1)
        return self.run(standard, relation, folds).mean(0)[:, 0]

    def slopes(self, inputs: np.ndarray, directed: int) -> np.ndarray:
        """The gradient of the mean at each row of `inputs`, for one query."""
        at = torch.from_numpy(inputs).requires_grad_()
        with torch.enable_grad():
            out = self._mean(at, np.full(len(inputs), directed))
            return torch.autograd.grad(out.sum(), at)[0].numpy()

    def state(self) -> Arrays:
        tensors = self.parameters | {"centre": self.centre, "spread": self.spread}
        return {name: values.numpy() for name, values in tensors.items()}

    @classmethod
    def from_state(cls, arrays: Arrays, inputs: int, relations: int) -> "FoldedNetwork":
        shapes = cls._shapes(inputs, relations, arrays["first"].shape[-1])
        for name, shape in (shapes | {"centre": (inputs,), "spread": (inputs,)}).items():
            check_floats(f"the combiner's {name}", arrays[name], *shape)
            require(not np.isnan(arrays[name]).any(), f"the combiner's {name} is not a number")
        tensors = {name: torch.from_numpy(values).float() for name, values in arrays.items()}
        return cls(tensors["centre"], tensors["spread"], {name: tensors[name] for name in shapes})
