# The variant with the best validation MRR in docs/papers.md. benchmarks/tables.py writes this.
model: hole
dim: 200
margin: 0.2
learning_rate: 0.01
epochs: 4
loss: margin
constraint: unit
optimizer: rmsprop
batch_size: 4096
validate_every: 2
pairing: own
decay_epochs: 4
sigmoid: true
nearby: 1
relation_penalty: l2
relation_penalty_weight: 1.0e-05
sampler: bernoulli
negatives: 8
weighting: rw
rules:
  measure: freq
blend: false
