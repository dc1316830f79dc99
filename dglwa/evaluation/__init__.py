"""Ranking, classification and weight prediction, with their metrics as pure functions."""
