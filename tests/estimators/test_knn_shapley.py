import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from datablame import Study
from datablame.numerics import arrays
from tests import examples
from tests.oracles import games


@pytest.mark.parametrize("k", [1, 2, 3, 6, 9])
@pytest.mark.parametrize("utility", ["soft-label", "original"])
@pytest.mark.parametrize("classes", [0, 2])
@pytest.mark.parametrize("rows", [3, 6])
def test_values_equal_enumeration(k, utility, classes, rows):
    train, test = examples.problem(classes or "numbers", rows=rows, tests=3, seed=1)
    train[1][:2] = [0, 1]
    model = (KNeighborsClassifier if classes else KNeighborsRegressor)(1).fit(*train)
    order = [2, 0, 1]
    scores = Study(model, train, test).influence("knn-shapley", k=k, utility=utility, targets=order)
    utilities = [
        games.neighbour_utility(train, test[0][t], test[1][t], k, utility != "original", classes) for t in order
    ]
    np.testing.assert_allclose(scores.values, [games.shapley(one, rows) for one in utilities], atol=1e-12)


def test_equal_distances_keep_the_order_of_the_rows():
    train, test = (
        (np.array([[1.0], [-1], [1], [-1], [3]]), np.array([0, 1, 1, 0, 1])),
        (np.zeros((1, 1)), np.array([1])),
    )
    scores = Study(KNeighborsClassifier(1).fit(*train), train, test).influence("knn-shapley", k=2)
    np.testing.assert_allclose(
        scores.values[0], games.shapley(games.neighbour_utility(train, 0, 1, 2, True, 2), 5), atol=1e-12
    )


def test_rows_in_single_precision_get_distances_in_double(monkeypatch):
    """Far from the origin, single precision would lose the order of the neighbours."""
    monkeypatch.setattr(arrays, "BLOCK_CELLS", 100)
    random = np.random.default_rng(0)
    x, y = (random.normal(size=(43, 3)) + 3000).astype(np.float32), random.integers(2, size=43)
    values, neighbours = [], []
    for features in (x, x.astype(float)):
        train, test = (features[:40], y[:40]), (features[40:], y[40:])
        study = Study(KNeighborsClassifier(3).fit(*train), train, test)
        values.append(study.influence("knn-shapley", k=3).values)
        neighbours.append(study.similar(0, 5)["distance"])
    np.testing.assert_allclose(*values, atol=1e-12)
    np.testing.assert_allclose(neighbours[0], np.sort(np.linalg.norm(x[:40] - x[40], axis=1))[:5], rtol=1e-6)
