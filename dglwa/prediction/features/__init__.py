"""Named features of a triple, for boosted trees."""
