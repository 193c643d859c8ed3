"""A fitted estimator taken apart into preprocessing steps and a head, as every family of models needs it."""
