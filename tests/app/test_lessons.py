from itertools import combinations

import numpy as np
import pytest

from datablame_app.lessons import overlooked_row
from datablame_app.lessons.moons import Moons
from datablame_app.lessons.outliers import least_median_line


def test_least_median_of_squares_is_the_best_minimax_line_and_ignores_40_percent():
    x, y = np.random.default_rng(0).normal(size=(2, 11))
    x.sort()

    def cost(slope, intercept):
        return np.sort(np.abs(y - slope * x - intercept))[5]

    minimax = (
        np.linalg.solve(np.c_[x[list(three)], np.ones(3), [1, -1, 1]], y[list(three)])[:2]
        for three in combinations(range(11), 3)
    )
    assert cost(*least_median_line(x, y)) == pytest.approx(min(cost(*line) for line in minimax))
    assert least_median_line(x, y + 1e6 * (np.arange(11) % 3 == 0)) == least_median_line(
        x, y + 1e9 * (np.arange(11) % 3 == 0)
    )


def test_gradients_overlook_the_lone_row_until_they_are_normalised():
    points = overlooked_row.scored_points()
    assert points["real"].argmax() == points["normalised"].argmax() == 60
    assert (points["plain"] > points["plain"][60]).sum() > 10


def test_the_influence_function_is_the_slope_of_the_loss_by_weight():
    moons = Moons(trees=False)
    slope = -np.diff(moons.loss_by_weight(3, 0, np.array([0.999, 1.001])))[0] / 0.002
    assert moons.study.influence("influence-function").values[0, 3] == pytest.approx(slope, rel=1e-4)
