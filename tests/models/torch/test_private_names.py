"""The private names that datablame relies on are still there, and still mean what they did."""

import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from torch import nn

from datablame.models.torch import private_names
from datablame.numerics import matrix_products


def test_those_of_torch():
    layer = nn.Conv2d(1, 1, (2, 5), padding="same")
    assert private_names.without_compilation(torch.compile(layer, backend="eager")) is layer
    assert private_names.margins(layer) == [2, 2, 0, 1]
    assert not private_names.has_hooks(layer)
    layer.register_forward_hook(print)
    assert private_names.has_hooks(layer)
    assert not private_names.has_pre_hooks(layer)
    layer.register_forward_pre_hook(print)
    assert private_names.has_pre_hooks(layer)

    rows = torch.zeros(3)
    rows[1:].mul_(2)
    assert private_names.write_count(rows) == 1

    attention = nn.MultiheadAttention(2, 1)
    before = attention.in_proj_weight.clone()
    private_names.initialiser(attention)()
    assert not torch.equal(attention.in_proj_weight, before)
    assert callable(torch.mps._get_default_mps_generator)


def test_that_of_accelerate():
    layer, rows = nn.Linear(3, 3), torch.rand(2, 3)
    exact = layer(rows)
    try:
        Accelerator(mixed_precision="bf16", cpu=True).prepare(layer)
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)
    assert not torch.equal(layer(rows), exact)
    private_names.remove_autocast(layer)
    assert torch.equal(layer(rows), exact)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="This build has no oneDNN.")
def test_that_of_onednn(monkeypatch):
    monkeypatch.setattr(matrix_products, "_ONEDNN_MULTIPLIES_FASTER", True)
    left, right = torch.rand(40, 50), torch.rand(60, 50)
    assert matrix_products.uses_onednn(left)
    torch.testing.assert_close(matrix_products.products(left, right), left @ right.T)
