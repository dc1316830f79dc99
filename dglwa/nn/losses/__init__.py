"""The built-in losses, one to a file."""
