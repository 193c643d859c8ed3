"""What can be said of each column: its cells, how far they drift, and how much the model leans on them."""
