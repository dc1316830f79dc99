"""Chooses how a run takes its steps."""

from typing import Protocol

from dglwa.kernels import comparators
from dglwa.nn.model import has_kernel
from dglwa.nn.scorer import Scorer
from dglwa.objectives.loss import LOSSES
from dglwa.training.autograd import Autograd
from dglwa.training.batch import Batch
from dglwa.training.fused import FusedPairs, FusedProducts
from dglwa.training.learner import Learner
from dglwa.training.options import TrainingOptions


class Stepper(Protocol):
    name: str

    def __call__(self, batch: Batch) -> float:
        """Train on a batch, or on several in a row, and return their summed loss."""


def stepper_kind(options: TrainingOptions, scorer: Scorer, holds_every_vector: bool) -> type:
    if options.fused and has_kernel(scorer) and LOSSES[options.loss].kernel:
        if options.shared and scorer.comparator.kernel is comparators.Dot and not scorer.has_key:
            return FusedProducts
        if holds_every_vector:
            return FusedPairs
    return Autograd


def choose_stepper(learner: Learner) -> Stepper:
    return stepper_kind(learner.options, learner.scorer, learner.holds_every_vector)(learner)
