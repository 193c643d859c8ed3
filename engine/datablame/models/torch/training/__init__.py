"""Training a network again: one run that can be replayed, or many at once."""
