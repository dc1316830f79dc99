"""Heterographs, their flat view, and the indexes built on it."""
