"""Checking an answer by retraining: verify, compare, the fewest rows to flip."""
