# The variant with the best validation MRR in docs/papers.md. benchmarks/tables.py writes this.
model: hole
dim: 150
margin: 0.2
learning_rate: 0.01
epochs: 12
loss: margin
constraint: unit
optimizer: rmsprop
batch_size: 4096
validate_every: 4
pairing: own
decay_epochs: 12
sigmoid: true
nearby: 1
relation_penalty: l2
relation_penalty_weight: 1.0e-05
sampler: uniform
shared: true
negatives: 128
weighting: rw
rules:
  measure: pca
blend: false
