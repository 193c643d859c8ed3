"""Models whose refits have too few rows to determine them."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import RadiusNeighborsClassifier, RadiusNeighborsRegressor

from datablame import Study
from tests import examples


@pytest.mark.parametrize(
    ("width", "scale", "form"),
    [(19, 1, np.array), (60, 1e-4, np.array), (60, 1e3, sparse.csr_matrix), (7000, 1, np.array)],
)
def test_wide_least_squares_follows_its_minimum_norm_refits(width, scale, form):
    (x, y), (targets, labels) = examples.problem("numbers", rows=20, width=width)
    x, targets = (scale * (cells * np.geomspace(1, 30, width) + 5) for cells in (x, targets))

    def losses(x, y):
        slopes = np.linalg.pinv(x - x.mean(axis=0), 1e-10) @ (y - y.mean())
        return ((targets - x.mean(axis=0)) @ slopes + y.mean() - labels) ** 2

    expected = np.transpose([losses(np.delete(x, row, 0), np.delete(y, row)) - losses(x, y) for row in range(20)])
    study = Study(LinearRegression().fit(form(x), y), (form(x), y), (form(targets), labels))
    assert not study.warnings
    for method in (None, "loo"):
        np.testing.assert_allclose(study.influence(method).values, expected, atol=2e-3 * np.abs(expected).max())


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(1e-9, solver="svd")])
@pytest.mark.parametrize("rank", [4, 29])
def test_rows_that_are_nearly_alike_follow_their_refits(model, rank):
    """As spectra are, or two rows that differ in their last digits."""
    random = np.random.default_rng(0)
    x = random.normal(size=(40, rank)) @ random.normal(size=(rank, 60)) + 1e-3 * random.normal(size=(40, 60))
    y = x[:, 0] + 0.1 * random.normal(size=40)

    def losses(rows):
        return (model.fit(x[rows], y[rows]).predict(x[30:]) - y[30:]) ** 2

    rows = np.arange(30)
    expected = np.transpose([losses(np.delete(rows, row)) for row in rows] - losses(rows))
    study = Study(model, (x[:30], y[:30]), (x[30:], y[30:]))
    for method in (None, "loo"):
        np.testing.assert_allclose(study.influence(method).values, expected, atol=5e-3 * np.abs(expected).max())


@pytest.mark.parametrize(("kind", "model"), [("numbers", RadiusNeighborsRegressor), (2, RadiusNeighborsClassifier)])
def test_a_row_may_have_no_neighbour_in_a_refit(kind, model):
    (x, y), _ = examples.problem(kind, rows=120, width=2)
    x[:2], y[:2] = [[6, 6], [6, 6.1]], [1, 1]
    study = Study(model(radius=0.7).fit(x, y), (x, y), (x[:1] + 0.05, y[:1]))
    scores = study.influence("model-kernel", refits=16).values[0]
    assert np.isfinite(scores).all()
    assert set(np.argsort(-np.abs(scores))[:2]) == {0, 1}  # Its only neighbours.
