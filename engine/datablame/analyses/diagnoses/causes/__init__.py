"""Groups of training rows that make the model worse."""
