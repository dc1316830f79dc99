"""Finds the facts that the rest of a graph supports least."""
