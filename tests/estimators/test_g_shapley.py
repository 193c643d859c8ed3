import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from datablame import Study
from tests.oracles import nets


def line(row, shift, offset=0.0, scale=1.0):
    """Twenty points with one label shifted, and the same points clean."""
    steps = np.arange(20.0)
    x, clean = (offset + scale * steps)[:, None], 2 * steps + 1
    return (x, clean + shift * (steps == row)), (x, clean)


@pytest.mark.parametrize(("row", "shift"), [(7, 10), (15, 10), (0, -10)])
def test_the_shifted_target_on_a_line_is_the_most_harmful_and_the_most_memorised(row, shift):
    train, test = line(row, shift)
    study = Study(LinearRegression().fit(*train), train, test)
    scores = study.influence("g-shapley", joint=True, permutations=60).values[0]
    assert scores.argmin() == row
    assert scores[row] < 0
    assert study.self_influence("g-shapley", permutations=60).values.argmax() == row


def test_a_columns_offset_and_scale_change_nothing():
    found = []
    for offset, scale in ((0, 1), (50, 0.1)):
        train, test = line(7, 10, offset, scale)
        found.append(Study(LinearRegression().fit(*train), train, test).influence("g-shapley", permutations=20).values)
    np.testing.assert_allclose(*found, atol=1e-2)


def test_a_pass_that_learns_too_slowly_says_so():
    (x, y), _ = line(15, 10, offset=-1, scale=0.1)
    net = nets.fit(nets.mlp(1, 1), x, y, epochs=300, lr=0.01)[0]
    assert "overshoots" in " ".join(Study(net, (x, y)).influence("g-shapley", permutations=2).warnings)
    linear = Study(LinearRegression().fit(x, y), (x, y))
    assert "overshoots" in " ".join(linear.influence("g-shapley", permutations=2, lr=1e-4).warnings)
    assert "overshoots" not in " ".join(linear.influence("g-shapley", permutations=2).warnings)
