# The variant with the best validation MRR in docs/papers.md. benchmarks/tables.py writes this.
model: transe
dim: 20
margin: 2
learning_rate: 0.0005
epochs: 600
loss: margin
constraint: unit
optimizer: rmsprop
batch_size: 1024
validate_every: 100
pairing: all
sampler: bernoulli
weighting: rw
rules:
  measure: freq
blend: false
