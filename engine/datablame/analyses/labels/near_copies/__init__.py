"""Finding rows that are nearly the same without comparing all pairs, with a file for each kind of row.

Each has a function `pairs`, from distinct rows to an array (pairs, 2) of their positions.
"""
