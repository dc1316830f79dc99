"""Turns the sources' evidence into the one order and the scores that users see."""
