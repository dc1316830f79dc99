# The variant with the best validation MRR in docs/papers.md. benchmarks/tables.py writes this.
model: transr
dim: 30
margin: 1
learning_rate: 0.001
epochs: 48
loss: margin
constraint: unit
optimizer: rmsprop
batch_size: 1024
validate_every: 8
pairing: all
sampler: bernoulli
weighting: rw
rules:
  measure: pca
blend: false
