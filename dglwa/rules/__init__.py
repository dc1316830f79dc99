"""Horn rules: mining, grounding, the triple inference graph, and weights from its PageRank."""
