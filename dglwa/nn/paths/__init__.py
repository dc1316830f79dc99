"""The path network, its layer, and the predictor and explanations that it gives."""
