"""A model that is known only by the probabilities that it gave."""
