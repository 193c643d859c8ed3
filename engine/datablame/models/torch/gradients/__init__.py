"""What is made of per-row gradients alone: their dot products, and their projections."""
