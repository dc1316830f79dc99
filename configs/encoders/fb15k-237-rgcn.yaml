model: distmult
dim: 96
encoder: rgcn
encoder_options: {dropout: 0.15, num_bases: 2}
init_scale: 0.01
negatives: 512
popular: 0.5
nearby: 1
filtered: false
penalty: n3
penalty_weight: 0.04
optimizer: adagrad
learning_rate: 0.25
encoder_rate: 0.04
batch_size: 8192
epochs: 6
decay_epochs: 6
validate_every: 3
