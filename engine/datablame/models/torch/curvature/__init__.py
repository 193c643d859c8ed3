"""A network's curvature and its inverse, in all of its layers or in the last."""
