# A general search for the default model on your own graph.
method: tpe
trials: 30
space:
  penalty_weight: {low: 0.001, high: 0.2, log: true}
  learning_rate: {low: 0.02, high: 0.3, log: true}
  filtered: [true, false]
  scheme:
    - {weighting: none}
    - {weighting: sample, base: 1.5}
    - {weighting: sample, base: 4}
