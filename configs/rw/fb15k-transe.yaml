# Not run. See docs/papers.md.
model: transe
dim: 50
margin: 1
learning_rate: 0.0001
epochs: 1000
loss: margin
constraint: unit
optimizer: rmsprop
batch_size: 1024
validate_every: 166
pairing: all
sampler: uniform
weighting: rw
rules:
  measure: pca
blend: false
