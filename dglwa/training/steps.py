"""Chooses how a run takes its steps."""

from typing import Protocol

from torch import Tensor

from dglwa._kernels.scorers import comparators
from dglwa._kernels.switch import kernels_enabled
from dglwa.nn.losses.base import LOSSES
from dglwa.nn.scorers.base import Scorer
from dglwa.nn.scorers.fusion import has_kernel
from dglwa.nn.weighting.base import WEIGHTINGS
from dglwa.sampling.batch import Batch
from dglwa.training.autograd import Autograd
from dglwa.training.fused import FusedPairs, FusedProducts
from dglwa.training.options import TrainingOptions
from dglwa.training.replayed_steps import ReplayedSteps
from dglwa.training.terms import WithTerms
from dglwa.training.trainer import Trainer


class Stepper(Protocol):
    name: str

    def __call__(self, batch: Batch) -> float | Tensor:
        """Train on a batch, or on several in a row, and return their summed loss."""


def stepper_kind(options: TrainingOptions, scorer: Scorer, holds_every_vector: bool) -> type:
    squash = WEIGHTINGS[options.weighting].fused_squash(options.sigmoid)
    has_kernels = has_kernel(scorer) and LOSSES[options.loss].kernel and squash
    if options.fused and kernels_enabled() and has_kernels:
        if options.shared and scorer.comparator.kernel is comparators.Dot and not scorer.has_key:
            return FusedProducts
        if holds_every_vector:
            return FusedPairs
    return Autograd


def choose_stepper(trainer: Trainer) -> Stepper:
    if trainer.inferred is not None or trainer.slack is not None:
        return WithTerms(trainer)
    if trainer.device.type != "cpu":
        return ReplayedSteps(trainer) if ReplayedSteps.suits(trainer) else Autograd(trainer)
    return stepper_kind(trainer.options, trainer.scorer, trainer.holds_every_vector)(trainer)
