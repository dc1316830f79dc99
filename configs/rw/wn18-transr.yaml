# The variant with the best validation MRR in docs/papers.md. benchmarks/tables.py writes this.
model: transr
dim: 30
margin: 2
learning_rate: 0.001
epochs: 240
loss: margin
constraint: unit
optimizer: rmsprop
batch_size: 1024
validate_every: 40
pairing: all
sampler: bernoulli
weighting: rw
rules:
  measure: pca
blend: false
