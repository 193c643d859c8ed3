"""Every form of a layer's gradients gives what the written-out matrices give."""

from itertools import product

import numpy as np
import pytest
import torch

from datablame.models.torch.curvature.inverse_eigenvalues import TOLERANCE, separated
from datablame.numerics import row_gradients
from datablame.numerics.row_gradients import Full, Outer, OuterSum, add_dots, layer_gradients

OUTPUTS, INPUTS = 30, 40


def gradients(rows, positions):
    random = torch.Generator().manual_seed(rows + positions)
    g, a = (torch.randn(rows, positions, width, generator=random).double() for width in (OUTPUTS, INPUTS))
    return layer_gradients(g, a), torch.einsum("rpo,rpi->roi", g, a)


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr(row_gradients, "_WORKING_CELLS", 12 * OUTPUTS * INPUTS)
    monkeypatch.setattr(row_gradients, "_PRODUCT_ROWS", 100)


@pytest.mark.parametrize(("positions", "form"), [(1, Outer), (3, OuterSum), (15, OuterSum), (20, Full)])
def test_sums_squares_and_rotations(positions, form):
    piece, matrices = gradients(7, positions)
    assert type(piece) is form
    weights, left, right = (torch.rand(shape).double() for shape in (7, (OUTPUTS, OUTPUTS), (INPUTS, INPUTS)))
    torch.testing.assert_close(piece.scaled(weights).summed(weights), torch.einsum("r,roi->oi", weights**2, matrices))
    torch.testing.assert_close(piece.squares(), matrices.square().sum(0))
    torch.testing.assert_close(piece.rotated(left, right).full(), left.T @ matrices @ right)
    torch.testing.assert_close(piece.inner(piece, matrices[0]), (matrices.square() * matrices[0]).sum((1, 2)))
    torch.testing.assert_close(piece.full(), matrices)


@pytest.mark.parametrize("rows", [1, 50])
def test_dot_products_between_any_two_forms(rows):
    for left_positions, right_positions in product((1, 3, 15, 20), repeat=2):
        (left, first), (right, second) = gradients(rows, left_positions), gradients(60, right_positions)
        total = torch.ones(rows, 60).double()
        add_dots(total, left, right)
        torch.testing.assert_close(total, 1 + torch.einsum("roi,soi->rs", first, second))


def test_weights_are_separated_to_within_the_tolerance_or_not_at_all():
    random = np.random.default_rng(0)
    weights = 1 / (1 + np.outer(random.lognormal(0, 3, 90), random.lognormal(0, 3, 70)))
    left, right = separated(torch.tensor(weights), 40)
    assert len(left) < 30
    np.testing.assert_allclose(left.T @ right, weights, rtol=TOLERANCE)
    assert separated(torch.tensor(random.uniform(1, 2, (90, 70))), 40) is None
