# Not run. See docs/papers.md.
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
sampler: uniform
weighting: rw
rules:
  measure: pca
