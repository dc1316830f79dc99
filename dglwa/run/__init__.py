"""From settings and data to a trained run, and all that a run can do."""
