dim: 384
negatives: 2048
nearby: 5
penalty_weight: 0.1
learning_rate: 0.3
epochs: 18
decay_epochs: 18
validate_every: 6
