"""Kernels that mine and ground rules."""
