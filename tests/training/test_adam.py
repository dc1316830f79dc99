"""The dense networks' optimiser, against torch's."""

import pytest
import torch

from dglwa.adam import Adam


@pytest.mark.parametrize("decay", [0, 0.1])
def test_it_takes_the_steps_of_adamw(decay):
    start = torch.randn(2, 5, generator=torch.Generator().manual_seed(0))
    ours, theirs = ([row.clone().requires_grad_() for row in start] for _ in range(2))
    optimizer, reference = Adam(ours, decay), torch.optim.AdamW(theirs, weight_decay=decay)
    for step in range(1, 7):
        for rows in (ours, theirs):  # the second has no gradient at every other step
            sum(row.sin().sum() for row in rows[: 1 + step % 2]).backward()
        optimizer.step(0.1 / step)
        reference.param_groups[0]["lr"] = 0.1 / step
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(ours, theirs)
