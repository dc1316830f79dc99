# The rule loss of Nayyeri et al., on UKGE's squared error.
loss: logistic
rule_loss: product
rule_weight: 0.03
model: complex
dim: 32
negatives: 64
nearby: 0
blend: false
