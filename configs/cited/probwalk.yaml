# ProbWalk. With --set weighted_walks=false it is DeepWalk.
model: skipgram
walk_length: 10
window: 1  # for link prediction; a wider one brings whole neighbourhoods together
loss: softplus
dim: 32
negatives: 64
blend: false
