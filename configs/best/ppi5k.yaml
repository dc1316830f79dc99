# Linear weights, with known answers left among the negatives, order a query's answers by weight.
dim: 256
negatives: 1024
nearby: 3
filtered: false
weighting: sample
activation: linear
penalty_weight: 0.001
epochs: 18
decay_epochs: 18
validate_every: 6
learning_rate: 0.08
