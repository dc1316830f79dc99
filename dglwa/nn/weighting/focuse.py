from typing import Any

import numpy as np
from torch import Tensor, nn

from dglwa._kernels.train import losses as fused
from dglwa.errors import InputError
from dglwa.nn.losses.base import Loss
from dglwa.nn.weighting.base import Weighting
from dglwa.settings import Settings, setting


class FocusEOptions(Settings):
    beta: float = setting(0.0, "FocusE's beta, or where its fall ends.", ge=0, le=1)
    beta_epochs: int = setting(0, "The epochs over which beta falls from 1.", ge=0)


class FocusE(Weighting):
    """Turns each score into alpha * softplus(f + shift) (Pai and Costabello 2021).

    For a positive, alpha = beta + (1 - w)(1 - beta). For its negatives, it is beta + w (1 - beta).

    Parameters
    ----------
    loss : Loss
        The paper has `SoftmaxLoss`.
    beta : float
        From 0, where the weights count in full, to 1, where they do not.
    beta_epochs : int
        If above 0, beta falls from 1 over this many epochs, for which call `set_epoch`.
    shift : float
        AmpliGraph's ln 9999 keeps the softplus of a distance from vanishing.

    Examples
    --------
    >>> loss = dglwa.nn.FocusE(dglwa.nn.SoftmaxLoss(), beta=0, beta_epochs=50)
    >>> loss.set_epoch(10)
    """

    def __init__(
        self, loss: Loss, beta: float = 0.8, beta_epochs: int = 0, shift: float = 9.21
    ) -> None:
        super().__init__(loss)
        given = FocusEOptions.parse({"beta": beta, "beta_epochs": beta_epochs})
        self.beta, self.beta_epochs, self.shift = given.beta, given.beta_epochs, shift
        if loss.options.sigmoid:
            raise InputError("FocusE has its own softplus, so it cannot take a sigmoid.")

    def coefficients(self, weight: np.ndarray, epoch: int) -> tuple[Any, Any, Any]:
        if weight.max() > 1:
            raise InputError(f"FocusE needs weights up to 1, and these reach {weight.max():g}.")
        fallen = min(1, (epoch - 1) / self.beta_epochs) if self.beta_epochs else 1
        beta = 1 - fallen * (1 - self.beta)
        return beta + (1 - weight) * (1 - beta), beta + weight * (1 - beta), 1

    def squash(self, scores: Tensor) -> Tensor:
        return nn.functional.softplus(scores + self.shift)

    @classmethod
    def fused_squash(cls, sigmoid: bool) -> type | None:
        return (
            fused.Softened
            if cls.squash is FocusE.squash and cls.losses is Weighting.losses
            else None
        )

    def check(self, weight: np.ndarray) -> None:
        if self.beta == 1:
            raise InputError(
                "FocusE with beta = 1 ignores the weights. Lower beta, or use --weighting none."
            )

    def describe(self) -> str:
        fall = f" after falling from 1 over {self.beta_epochs} epochs" if self.beta_epochs else ""
        return f"FocusE, with beta = {self.beta:g}{fall}."
