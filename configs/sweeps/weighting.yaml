# How should the default model use the weights? The default `weighting` and `base` come from this.
method: grid
prune: false
base: {epochs: 9, validate_every: 3}
space:
  scheme:
    - {weighting: none}
    - {weighting: sample, base: 1.5}
    - {weighting: sample, base: 2.718281828459045}
    - {weighting: waext, loss: softmax, base: 1.5}
