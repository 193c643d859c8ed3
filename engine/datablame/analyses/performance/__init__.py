"""How good the model is: its metrics and predictions."""
