"""Anything with `fit` and `predict`: scikit-learn's estimators and pipelines, and those that follow its API."""
