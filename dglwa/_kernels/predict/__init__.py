"""Kernels for the features and the trees of prediction."""
