"""The built-in encoders, one to a file."""
