"""One training loop, with its sampler, steps, optimisers and checkpoints."""
