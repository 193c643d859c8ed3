"""Functions from a plain table to a Plotly figure. No other package imports Plotly."""
