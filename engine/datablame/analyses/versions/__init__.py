"""What changed between two versions of the training data, and whether it hurt."""
