model: distmult
dim: 128
encoder: rgcn
encoder_options: {dropout: 0.2, num_bases: 2}
batch_size: 8192
negatives: 512
learning_rate: 0.01
epochs: 22
validate_every: 2
patience: 4
decay_epochs: 30
