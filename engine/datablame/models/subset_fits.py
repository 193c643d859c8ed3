"""Fitting a model on subsets of its rows, for the bank of retrained models."""

from collections.abc import Callable, Sequence

from datablame.numerics.arrays import Array

SubsetFits = Callable[[Array, Sequence[int]], dict[str, Array]]
"""From masks over the training rows, (fits, rows), and a seed for each, to the arrays that are kept of those fits.

It can be sent to another process.
"""
