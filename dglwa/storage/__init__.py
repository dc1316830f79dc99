"""The run folder: what a run holds, its files, checkpoints and migrations."""
