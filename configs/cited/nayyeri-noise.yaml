# The noise-tolerant loss of Nayyeri et al. A lower slack_penalty forgives more.
loss: tolerant
slack_penalty: 0.4
model: complex
dim: 32
negatives: 64
nearby: 0
blend: false
