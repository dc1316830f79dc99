"""The weighting schemes, one to a file."""
