"""Labels, rows or a metric that move between training and test rows, or over time."""
