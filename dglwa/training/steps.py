"""Chooses how a run takes its steps."""

from typing import Protocol

from dglwa.kernels import comparators
from dglwa.nn.model import has_kernel
from dglwa.training.autograd import Autograd
from dglwa.training.batch import Batch
from dglwa.training.fused import FusedPairs, FusedProducts
from dglwa.training.learner import Learner


class Stepper(Protocol):
    name: str

    def __call__(self, batch: Batch) -> float:
        """Train on a batch, or on several in a row, and return their summed loss."""


def choose_stepper(learner: Learner) -> Stepper:
    options, scorer = learner.options, learner.scorer
    if options.fused and has_kernel(scorer) and learner.loss.kernel:
        if options.shared and scorer.comparator.kernel is comparators.Dot and not scorer.has_key:
            return FusedProducts(learner)
        if learner.holds_every_vector:
            return FusedPairs(learner)
    return Autograd(learner)
