"""Losses on the triples that rules infer. They are added to a loss on the training triples."""

from torch import Tensor, nn

from dglwa.errors import InputError


class RuleLoss(nn.Module):
    """The base of the rule losses. `loss(head, body)` gives the mean over the groundings.

    `head` has the estimated weight of each grounding's head, as `LogisticLoss.estimate` gives it.
    `body` has a row of weights for each, as `sample_groundings` gives them. A subclass defines
    `losses`.

    Examples
    --------
    >>> class WeakestLink(dglwa.nn.RuleLoss):
    ...     def losses(self, head, body):
    ...         return (body.amin(1) - head).relu().square()
    >>> WeakestLink()(torch.tensor([0.3]), torch.tensor([[0.9, 0.8]]))
    tensor(0.2500)
    """

    def forward(self, head: Tensor, body: Tensor) -> Tensor:
        if head.dim() != 1 or body.dim() != 2 or len(head) != len(body):
            raise InputError(
                "Each grounding needs one estimate and a row of body weights, but their shapes "
                f"are {tuple(head.shape)} and {tuple(body.shape)}."
            )
        return self.losses(head, body.to(head)).sum() / max(1, len(head))

    def losses(self, head: Tensor, body: Tensor) -> Tensor:
        """From (n,) and (n, atoms) to (n,)."""
        raise NotImplementedError


class LukasiewiczRuleLoss(RuleLoss):
    """UKGE's rule term: max(0, body - f(head))², with body = max(0, w1 + w2 - 1).

    A head must weigh at least the Łukasiewicz conjunction of its body (Chen et al. 2019).

    Parameters
    ----------
    head, body : torch.Tensor
        Of each call. See `RuleLoss`.

    Examples
    --------
    >>> dglwa.nn.LukasiewiczRuleLoss()(torch.tensor([0.2]), torch.tensor([[0.9, 0.8]]))
    tensor(0.2500)
    """

    def losses(self, head: Tensor, body: Tensor) -> Tensor:
        conjunction = (1 - (1 - body).sum(1)).relu()
        return (conjunction - head).relu().square()


class ProductRuleLoss(RuleLoss):
    """The rule loss of Nayyeri et al. (2021): (f(head) - w1 w2)².

    A head is drawn towards the product of its body's weights, from above as well as from below.

    Parameters
    ----------
    head, body : torch.Tensor
        Of each call. See `RuleLoss`.

    Examples
    --------
    >>> dglwa.nn.ProductRuleLoss()(torch.tensor([0.9]), torch.tensor([[0.5, 0.8]]))
    tensor(0.2500)
    """

    def losses(self, head: Tensor, body: Tensor) -> Tensor:
        return (head - body.prod(1)).square()


RULE_LOSSES: dict[str, type[RuleLoss]] = {
    "lukasiewicz": LukasiewiczRuleLoss,
    "product": ProductRuleLoss,
}
