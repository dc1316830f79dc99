"""The base of every weighting scheme, which reduces a weight to three factors."""

import inspect
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from dglwa._kernels.train import losses as fused
from dglwa._kernels.train.losses import Coefficients
from dglwa.devices import upload
from dglwa.errors import InputError
from dglwa.graph.edges import EdgeValues, end_to_end
from dglwa.nn.losses.base import Loss
from dglwa.registry import Registry

WEIGHTINGS: Registry["Weighting"] = Registry("weighting")
SCHEME_SETTINGS = ("activation", "base", "slope", "negative_weight", "beta", "beta_epochs", "shift")


class Weighting(nn.Module):
    """Wraps a loss, so that each triple's weight enters it.

    A subclass gives `coefficients`, and defining it registers it for `fit`. There, the parameters
    of its constructor come from `weighting_options`, or from the settings of the built-in schemes
    that they share a name with. It then trains through the fused kernels too.

    Parameters
    ----------
    loss : Loss
        It gets the scores once they have been multiplied by their coefficients.

    Examples
    --------
    >>> class SquareRoot(dglwa.nn.Weighting):
    ...     def coefficients(self, weight, epoch):
    ...         return 1, 1, np.sqrt(weight)
    >>> run = dglwa.fit(g, weighting=SquareRoot, dim=10, epochs=1)
    """

    defaults: ClassVar[dict[str, Any]] = {}  # training settings that suit this scheme

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__()
        WEIGHTINGS.add(cls, name)

    def __init__(self, loss: Loss) -> None:
        super().__init__()
        if not isinstance(loss, Loss):
            raise InputError(f"{type(self).__name__} wraps a loss, such as MarginLoss(1.0).")
        self.loss, self.epoch, self.shift = loss, 1, loss.options.shift

    def coefficients(self, weight: np.ndarray, epoch: int) -> tuple[Any, Any, Any]:
        """The factors of a positive's score, of its negatives' scores, and of its loss.

        `weight` holds each positive's scaled weight, and `epoch` counts from 1. Each factor is an
        array like `weight`, or one number for all. It is called on any slice of the triples, so a
        factor must follow from its own weight alone.
        """
        raise InputError(f"The weighting {type(self).__name__} must define `coefficients`.")

    def squash(self, scores: Tensor) -> Tensor:
        """What the coefficients multiply. A scheme that overrides it trains by autograd."""
        if self.loss.options.sigmoid:
            return scores.sigmoid()
        return scores + self.shift if self.shift else scores

    def check(self, weight: np.ndarray) -> None:
        """Refuse training weights that this scheme would ignore, or learn nothing from."""

    def describe(self) -> str:
        """A sentence for the run's notices."""
        return f"The weights enter the loss by {type(self).__name__}."

    def set_epoch(self, epoch: int) -> None:
        """In a loop of your own, tell a scheme that changes over time the epoch, from 1."""
        self.epoch = epoch

    def forward(self, pos: EdgeValues, neg: EdgeValues, weight: EdgeValues) -> Tensor:
        """The batch's mean loss.

        `pos` has the scores of n edges and `weight` their weights. `neg` has k scores for each in
        turn, flat or as (n, k). Each may be a dict by edge type, as `edata` is.
        """
        pos, neg, weight = (end_to_end(values).flatten() for values in (pos, neg, weight))
        if len(weight) != len(pos) or not len(pos) or not len(neg) or len(neg) % len(pos):
            raise InputError(
                f"Each positive needs one weight and equally many negatives, but there are "
                f"{len(pos)} positives, {len(weight)} weights and {len(neg)} negatives."
            )
        coefficients = self.coefficient_arrays(weight.detach().cpu().numpy(), self.epoch)
        return self.losses(pos, neg.view(len(pos), -1), weight.to(pos), coefficients).mean()

    def coefficient_arrays(self, weight: np.ndarray, epoch: int) -> Coefficients:
        """`coefficients`, as the three arrays that the kernels and `losses` take."""
        given = self.coefficients(weight.astype(np.float32, copy=False), epoch)
        if not isinstance(given, tuple | list) or len(given) != 3:
            raise InputError(
                f"{type(self).__name__}.coefficients must return three factors: for the positive's "
                "score, the negatives' scores and the loss."
            )
        return Coefficients(*(_for_each(factor, len(weight)) for factor in given))

    def losses(
        self,
        pos: Tensor,
        neg: Tensor,
        weight: Tensor,
        coefficients: Coefficients,
        offsets: Tensor | None = None,
    ) -> Tensor:
        """Each example's loss. `offsets` are added to the negatives' scores once weighted."""
        factors: Any = coefficients
        is_sent = isinstance(factors[0], Tensor)
        of_pos, of_neg, of_loss = factors if is_sent else upload(pos.device, *factors)
        pos, neg = self.squash(pos) * of_pos, self.squash(neg) * of_neg[:, None]
        return self.loss(pos, neg if offsets is None else neg + offsets, weight) * of_loss

    @classmethod
    def fused_squash(cls, sigmoid: bool) -> type | None:
        """The kernels' form of `squash`, if the scheme computes nothing that they do not."""
        if cls.squash is not Weighting.squash or cls.losses is not Weighting.losses:
            return None
        return fused.Squashed if sigmoid else fused.Scaled

    @classmethod
    def parameter_defaults(cls) -> dict[str, Any]:
        """The constructor's parameters after the loss, each with its default or else None."""
        parameters = list(inspect.signature(cls.__init__).parameters.values())[2:]
        return {p.name: None if p.default is p.empty else p.default for p in parameters}


def _for_each(factor: Any, count: int) -> np.ndarray:
    if np.ndim(factor) == 0:
        return np.full(count, factor, np.float32)
    if np.shape(factor) != (count,):
        raise InputError(
            f"A coefficient must be a number or {count} of them, not {np.shape(factor)}."
        )
    return np.require(factor, np.float32, ["C", "W"])


class Unweighted(Weighting, name="none"):
    """Leaves the weights out. They still reach a loss that takes them as its targets.

    Parameters
    ----------
    loss : Loss
        Any loss.

    Examples
    --------
    >>> loss = dglwa.nn.Unweighted(dglwa.nn.MarginLoss(1.0))
    >>> loss(torch.tensor([2.0]), torch.tensor([1.5, 0.0]), torch.tensor([0.3]))
    tensor(0.2500)
    """

    def coefficients(self, weight: np.ndarray, epoch: int) -> tuple[Any, Any, Any]:
        return 1, 1, 1

    def describe(self) -> str:
        return "Weights do not scale the loss."
