"""Reading, splitting and scaling; the built-in data sets."""
