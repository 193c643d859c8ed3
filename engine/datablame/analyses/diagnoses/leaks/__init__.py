"""Rows and columns that give the test labels away."""
