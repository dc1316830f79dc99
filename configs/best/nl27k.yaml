# Linear weights, with known answers left among the negatives, order a query's answers by weight.
dim: 384
negatives: 4096
batch_size: 1024
nearby: 3
filtered: false
weighting: sample
activation: linear
penalty_weight: 0.005
epochs: 15
decay_epochs: 15
validate_every: 5
learning_rate: 0.08
