# The variant with the best validation MRR in docs/papers.md. benchmarks/tables.py writes this.
model: transh
dim: 50
optimizer: rmsprop
learning_rate: 0.001
batch_size: 256
negatives: 1
epochs: 1000
loss: margin
margin: 1
pairing: all
model_options:
  squared: true
constraint: none
validate_every: 20
penalty: length
penalty_weight: 0.05
relation_penalty: orthogonal
relation_penalty_weight: 0.05
weighting: waext
activation: dynamic
negative_weight: 0.5
base: 0.5
blend: false
