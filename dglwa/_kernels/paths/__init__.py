"""Kernels of the path network: query subgraphs, and its layer."""
