"""Fitted scikit-learn models, boosters included, read as kernel machines. Each kind of model has one reader."""
