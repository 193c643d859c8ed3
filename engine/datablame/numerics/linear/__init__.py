"""Fitting a linear objective to full precision, inverting its Hessian, and removing rows from it."""
