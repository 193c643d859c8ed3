"""What boosted trees add to a model: their own files, their replayed leaves, and their hyperparameters."""
