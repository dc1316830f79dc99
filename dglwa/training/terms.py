"""What a step adds to its batch: a rule loss on some groundings, and each triple's slack."""

from typing import cast

import numpy as np
import torch
from torch import Tensor

from dglwa.devices import upload
from dglwa.nn.losses.rules import RULE_LOSSES
from dglwa.nn.losses.tolerant import NoiseTolerantLoss
from dglwa.nn.losses.ukge import LogisticLoss
from dglwa.rules.inferred import Inferred
from dglwa.sampling.batch import Batch, as_examples
from dglwa.training.autograd import Autograd
from dglwa.training.gathering import Gathered, gradient, recording
from dglwa.training.trainer import Trainer


class WithTerms:
    """Steps by autograd, on the sum of the batch's loss and whichever terms the trainer has."""

    name = Autograd.name

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.autograd = trainer, Autograd(trainer)

    def __call__(self, batch: Batch) -> Tensor:
        return torch.stack([*map(self._step, batch.split(self.trainer.options.batch_size))]).sum()

    def _step(self, batch: Batch) -> Tensor:
        trainer, total = self.trainer, torch.zeros((), device=self.trainer.device)
        if trainer.inferred is not None:
            total = len(batch) * self._rule_term(trainer.inferred, len(batch))
        if trainer.slack is None:
            return total + self.autograd(batch)
        slack = trainer.slack.fetch(batch.triple).requires_grad_()
        with recording(trainer), cast(NoiseTolerantLoss, trainer.weighting.loss).using(slack):
            total = total + self.autograd(batch)
        grads = batch.triple, gradient(slack), np.zeros(len(batch), np.float32)
        trainer.slack.update(*trainer.group.pool(grads), trainer.step)
        return total

    def _rule_term(self, inferred: Inferred, count: int) -> Tensor:
        """The loss of that many groundings, whose gradients wait for the batch's update."""
        trainer, options = self.trainer, self.trainer.options
        # The draw follows from the step, so a resumed run needs no random state.
        rng = np.random.default_rng([options.seed, trainer.group.rank, trainer.step])
        drawn = rng.integers(len(inferred.heads), size=count)
        # Reciprocal relations have two opinions of a triple, and the rule must reach both.
        asked = np.arange(count) + count * (rng.random(count) < 0.5 * options.reciprocal)
        anchor, directed, answer = (x[asked] for x in inferred.heads[drawn].queries(trainer.schema))
        examples = as_examples(anchor, directed, answer, trainer.scorer.num_rels)
        no_uses = np.zeros(2 * count, np.float32)  # penalties fall on the training triples only
        with recording(trainer):
            entities = Gathered(trainer, np.append(anchor, answer), no_uses, examples)
            r = trainer.relations.fetch(directed).requires_grad_()
            rows, (u, v) = entities.vectors, torch.arange(2 * count).chunk(2)
            scores = trainer.scorer.score_edges(rows, rows, u, v, r)
            head = cast(LogisticLoss, trainer.weighting.loss).estimate(scores)
            loss = RULE_LOSSES[options.rule_loss]()(
                head, *upload(head.device, inferred.body[drawn])
            )
            (options.rule_weight * loss).backward()
        trainer.waiting = entities.grads(), (directed, gradient(r), no_uses[:count])
        return options.rule_weight * loss.detach()
