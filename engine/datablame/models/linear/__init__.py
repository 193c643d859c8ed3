"""Linear models with a known objective: their linear head, their fast refit and their fit check."""
