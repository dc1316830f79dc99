"""Scores a triple from fixed vectors that describe its ends, such as those of their texts."""

import torch
from torch import Tensor, nn

from dglwa.devices import take_rows

_HIDDEN, _OUT = 384, 256
_SHARPNESS = 20.0  # what a cosine is multiplied by, at first


class Matcher(nn.Module):
    """The cosine of a query, which a small network makes from the anchor and the relation, and a
    key, which is a linear map of the answer. Both start from the same map, and so from likeness.
    """

    def __init__(self, inputs: int, num_directed: int) -> None:
        super().__init__()
        self.of_anchor, self.of_answer = (nn.Linear(inputs, _OUT) for _ in range(2))
        nn.init.orthogonal_(self.of_anchor.weight)
        self.of_anchor.bias.data.zero_()
        self.of_answer.load_state_dict(self.of_anchor.state_dict())
        self.hidden, self.out = nn.Linear(inputs, _HIDDEN), nn.Linear(_HIDDEN, _OUT)
        self.out.weight.data.mul_(0.1)
        # Each relation scales and shifts the hidden layer, and scales the anchor's own part.
        self.relation = nn.Parameter(torch.zeros(num_directed, 2 * _HIDDEN + _OUT))
        self.log_sharpness = nn.Parameter(torch.tensor([_SHARPNESS]).log())

    def queries(self, anchors: Tensor, directed: Tensor) -> Tensor:
        gain, offset, own = (4 * take_rows(self.relation, directed)).split(
            [_HIDDEN, _HIDDEN, _OUT], 1
        )
        hidden = (self.hidden(anchors) * (1 + gain) + offset).relu()
        query = self.of_anchor(anchors) * (1 + own) + self.out(hidden)
        return nn.functional.normalize(query, dim=1) * self.log_sharpness.exp()

    def keys(self, answers: Tensor) -> Tensor:
        return nn.functional.normalize(self.of_answer(answers), dim=1)
