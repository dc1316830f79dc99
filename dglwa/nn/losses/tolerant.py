from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from dglwa.errors import InputError
from dglwa.nn.losses.ukge import LogisticLoss

_FIRST_SLACK = 0.1  # at 0, a and b would have no gradient


class NoiseTolerantLoss(LogisticLoss, name="tolerant"):
    """UKGE's logistic loss, with the estimate f free within w - a² <= f <= w + b².

    Each triple has an a and a b of its own, its slack, which is learned and penalised so that a
    wrong weight does little harm (Nayyeri et al. 2021). With λ the `slack_penalty`, a positive
    costs max(0, w - a² - f)² + max(0, f - w - b²)² + λ (a² + b²).

    `new_slack` makes a table to learn, and `using` gives the loss a batch's rows of it. Without
    those it takes the slack that costs least, which makes it Huber's loss with its bend at λ / 2.

    Parameters
    ----------
    options, settings
        See `Loss`. It reads `slack_penalty`.

    Examples
    --------
    >>> tolerant = dglwa.nn.NoiseTolerantLoss(slack_penalty=0.2)
    >>> loss = dglwa.nn.Unweighted(tolerant)
    >>> slack = torch.nn.Parameter(tolerant.new_slack(g.num_edges()))
    >>> model = dglwa.nn.LinkModel(g, dglwa.nn.DistMult(len(g.etypes), 16))
    >>> positive, negative = next(iter(dglwa.sampling.EdgeLoader(g)))
    >>> with tolerant.using(slack[positive.edata["triple"]]):
    ...     loss(model(positive), model(negative), positive.edata["weight"]).backward()
    """

    _roots: tuple[Tensor, ...] = ()  # a and b, within `using`

    @staticmethod
    def new_slack(num_triples: int) -> Tensor:
        """The first values of a and b, in a row for each triple."""
        return torch.full((num_triples, 2), _FIRST_SLACK)

    @contextmanager
    def using(self, slack: Tensor) -> Iterator[None]:
        """Within it, example i has the a and b of `slack[i]`."""
        self._roots = slack.unbind(-1)
        try:
            yield
        finally:
            self._roots = ()

    def error(self, estimate: Tensor, weight: Tensor) -> Tensor:
        excess, penalty = estimate - weight, self.options.slack_penalty
        if not self._roots:
            below, above = ((side.detach() - penalty / 2).relu() for side in (-excess, excess))
        elif [root.shape for root in self._roots] == [excess.shape] * 2:
            below, above = (root.square() for root in self._roots)
        else:
            raise InputError(f"The slack needs a row of a and b for each of {len(excess)} triples.")
        outside = (-excess - below).relu() + (excess - above).relu()
        return outside.square() + penalty * (below + above)
