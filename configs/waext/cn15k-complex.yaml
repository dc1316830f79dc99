# The variant with the best validation MRR in docs/papers.md. benchmarks/tables.py writes this.
model: complex
dim: 50
optimizer: rmsprop
learning_rate: 0.001
batch_size: 256
negatives: 1
epochs: 1000
loss: softplus
penalty: norm
penalty_weight: 0.01
validate_every: 50
patience: 3
weighting: waext
activation: static
negative_weight: 1
base: 0.5
blend: false
