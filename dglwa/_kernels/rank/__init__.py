"""Kernels that score queries against every candidate."""
