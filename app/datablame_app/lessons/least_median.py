"""A line by least median of squares (Rousseeuw, "Least Median of Squares Regression", 1984).

It minimises the (⌊n/2⌋ + 1)-th smallest squared residual. The best line has the slope of some two points, and runs
through the middle of the narrowest band of that slope that holds so many, so trying every pair is exact.
"""

import numpy as np

from datablame.plots.style import Array


def least_median_line(x: Array, y: Array) -> tuple[float, float]:
    """Slope and intercept. It takes n³ numbers, which suits a lesson."""
    first, second = np.nonzero(x[:, None] < x)
    slopes = (y[second] - y[first]) / (x[second] - x[first])
    half = len(x) // 2
    offsets = np.sort(y - slopes[:, None] * x, axis=1)
    widths = offsets[:, half:] - offsets[:, : len(x) - half]
    best, start = np.unravel_index(widths.argmin(), widths.shape)
    return float(slopes[best]), float(offsets[best, start] + widths[best, start] / 2)
