"""What training minimises: the activation g, weighting schemes, losses and penalties."""
