"""Losses, solvers and closed forms, on plain arrays."""
