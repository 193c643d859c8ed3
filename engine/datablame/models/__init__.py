"""From the model that a user has to a `Model` that offers capabilities. `registry.py` lists the families."""
