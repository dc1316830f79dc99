model: complex
dim: 96
encoder: compgcn
encoder_options: {dropout: 0.15}
init_scale: 0.01
negatives: 1024
popular: 0.5
nearby: 1
filtered: false
penalty: n3
penalty_weight: 0.04
optimizer: adagrad
learning_rate: 0.25
encoder_rate: 0.04
batch_size: 8192
epochs: 48
decay_epochs: 48
validate_every: 3
