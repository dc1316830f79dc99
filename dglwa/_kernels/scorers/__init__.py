"""The fused forms of the scorers' operators and comparators, for training and for ranking."""
