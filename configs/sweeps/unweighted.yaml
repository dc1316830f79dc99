# The baseline for weighted.yaml, with as many trials.
method: grid
prune: false
base: {epochs: 6, decay_epochs: 6, negatives: 256, validate_every: 3, weighting: none}
space:
  penalty_weight: [0.004, 0.008, 0.02]
