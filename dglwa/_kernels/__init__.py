"""Fused CPU routines. They see arrays only: no graphs, modules or settings."""
