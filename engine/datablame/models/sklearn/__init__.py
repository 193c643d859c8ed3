"""The adapter for scikit-learn estimators and pipelines."""
