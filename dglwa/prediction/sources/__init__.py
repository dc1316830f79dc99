"""The built-in sources of evidence, one to a file."""
