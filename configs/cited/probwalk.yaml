# ProbWalk. With --set weighted_walks=false it is DeepWalk.
model: skipgram
walk_length: 10
window: 2
loss: softplus
dim: 32
negatives: 64
blend: false
