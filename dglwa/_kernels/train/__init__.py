"""Kernels that sample batches and take training steps."""
