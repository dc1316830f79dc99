"""One training loop, with its sampler, steps, optimisers and checkpoints."""

from typing import TYPE_CHECKING

from dglwa.lazy import exports

if TYPE_CHECKING:
    from dglwa.training.paths import path_loss as path_loss
    from dglwa.training.paths import train_paths as train_paths

__all__, __getattr__ = exports(__name__, {"path_loss": "paths", "train_paths": "paths"})
