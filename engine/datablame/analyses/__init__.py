"""Questions about a model and its data that are not an influence score."""
