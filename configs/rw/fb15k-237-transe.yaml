# The variant with the best validation MRR in docs/papers.md. benchmarks/tables.py writes this.
model: transe
dim: 50
margin: 1
learning_rate: 0.001
epochs: 90
loss: margin
constraint: unit
optimizer: rmsprop
batch_size: 1024
validate_every: 15
pairing: all
sampler: bernoulli
weighting: rw
rules:
  measure: pca
blend: false
