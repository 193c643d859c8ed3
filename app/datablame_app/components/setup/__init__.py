"""Bringing data and a model, and their settings."""
