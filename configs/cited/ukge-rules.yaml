# UKGE with its rule term. For rules of your own, add --set rules.file=FILE.
loss: logistic
rule_loss: lukasiewicz
rule_weight: 0.03
model: complex
dim: 32
negatives: 64
nearby: 0
blend: false
