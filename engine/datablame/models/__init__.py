"""Model files, and one adapter for each family of models."""
