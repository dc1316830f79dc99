# The variant with the best validation MRR in docs/papers.md. benchmarks/tables.py writes this.
model: transe
dim: 50
optimizer: rmsprop
learning_rate: 0.001
batch_size: 256
negatives: 1
epochs: 1000
loss: margin
margin: 1
pairing: all
constraint: unit
validate_every: 40
weighting: waext
activation: static
negative_weight: 0.5
base: 1.5
blend: false
