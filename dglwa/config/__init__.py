"""A run's settings: what they are, their defaults, and which of them are refused."""
