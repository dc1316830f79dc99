"""The optimiser of the small dense networks."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adamw import adamw

_STATE = ("exp_avg", "exp_avg_sq", "step")
_USUAL = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}


class Adam:
    """As `torch.optim.AdamW`, whose class would take seconds to import torch's compiler."""

    def __init__(self, parameters: Iterable[Tensor], decay: float = 0) -> None:
        self.decay = float(decay)
        self.states = [
            {
                "values": values,
                "exp_avg": torch.zeros_like(values),
                "exp_avg_sq": torch.zeros_like(values),
                "step": torch.zeros((), device="cpu" if values.is_meta else values.device),
            }
            for values in parameters
        ]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Moves the parameters that have a gradient, and clears it."""
        states = [state for state in self.states if state["values"].grad is not None]
        moved = [state["values"] for state in states]
        means, squares, steps = ([state[name] for state in states] for name in _STATE)
        grads, is_fused = [x.grad for x in moved], not any(x.is_meta for x in moved)
        settings = {"lr": rate, "weight_decay": self.decay, "fused": is_fused} | _USUAL
        adamw(moved, grads, means, squares, [], steps, **settings)  # type: ignore[arg-type]
        for values in moved:
            values.grad = None
