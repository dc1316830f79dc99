"""The built-in scorers, one to a file."""
