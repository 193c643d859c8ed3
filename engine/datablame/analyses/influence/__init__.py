"""Which rows are behind a prediction or the model: rankings, self-influence, Cook's distance, the map."""
