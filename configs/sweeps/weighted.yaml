# Weighting schemes for the default embedding. This has as many trials as unweighted.yaml.
method: grid
prune: false
base: {epochs: 6, decay_epochs: 6, negatives: 256, validate_every: 3}
space:
  scheme:
    - {weighting: sample, base: 1.5}
    - {weighting: sample, activation: linear}
    - {weighting: waext, loss: softmax, base: 1.5}
