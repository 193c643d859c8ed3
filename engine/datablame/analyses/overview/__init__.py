"""What is wrong with the data and what it costs, as a few findings and as a report."""
