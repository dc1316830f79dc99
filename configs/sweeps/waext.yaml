# The WaExt paper's grid over g, its base and w'. Its authors chose on test; this chooses on validation.
# Linear g with w' = 0 gives negatives no gradient, so that point is refused and recorded.
# For another scorer, put the rest of its preset in configs/waext/ under `base`.
method: grid
base:
  model: transe
  weighting: waext
  dim: 50
  margin: 1
  batch_size: 256
  pairing: all
  optimizer: rmsprop
  learning_rate: 0.001
  epochs: 1000
  validate_every: 40
space:
  negative_weight: [0, 0.5, 1, mean, 1-mean]
  g:
    - {activation: linear}
    - {activation: static, base: 0.001}
    - {activation: static, base: 0.01}
    - {activation: static, base: 0.1}
    - {activation: static, base: 0.2}
    - {activation: static, base: 0.3}
    - {activation: static, base: 0.4}
    - {activation: static, base: 0.5}
    - {activation: static, base: 0.6}
    - {activation: static, base: 0.7}
    - {activation: static, base: 0.8}
    - {activation: static, base: 0.9}
    - {activation: static, base: 1.1}
    - {activation: static, base: 1.2}
    - {activation: static, base: 1.3}
    - {activation: static, base: 1.4}
    - {activation: static, base: 1.5}
    - {activation: static, base: 2.718281828459045}
    - {activation: static, base: 3.0}
    - {activation: static, base: 4.0}
    - {activation: dynamic, base: 0.001}
    - {activation: dynamic, base: 0.01}
    - {activation: dynamic, base: 0.1}
    - {activation: dynamic, base: 0.2}
    - {activation: dynamic, base: 0.3}
    - {activation: dynamic, base: 0.4}
    - {activation: dynamic, base: 0.5}
    - {activation: dynamic, base: 0.6}
    - {activation: dynamic, base: 0.7}
    - {activation: dynamic, base: 0.8}
    - {activation: dynamic, base: 0.9}
    - {activation: dynamic, base: 1.1}
    - {activation: dynamic, base: 1.2}
    - {activation: dynamic, base: 1.3}
    - {activation: dynamic, base: 1.4}
    - {activation: dynamic, base: 1.5}
    - {activation: dynamic, base: 2.718281828459045}
    - {activation: dynamic, base: 3.0}
    - {activation: dynamic, base: 4.0}
