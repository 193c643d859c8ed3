"""What is checked of a network before anything is computed: finite numbers, and predictions that are its own."""

import copy
import math

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from datablame.data.row_sources import ArraySource, RowSource, SparseSource
from datablame.data.rows import Rows
from datablame.errors import DataError, ModelError
from datablame.models.devices import has_double_precision, moved
from datablame.models.torch.tasks.protocol import Batch, first_tensor, index_batch, map_batch
from datablame.models.torch.wrapper import Wrapper
from datablame.numerics.arrays import Array
from datablame.numerics.matrix_products import FasterLinear


def require_usable_cells(module: Wrapper, rows: Rows, inputs: RowSource, *, table_name: str) -> None:
    """Refuse the first missing or infinite cell, unless the network fills such cells itself."""
    positions, columns = _non_finite_cells(inputs)
    for column, first in zip(*np.unique(columns, return_index=True), strict=True):
        row = inputs.read(positions[first : first + 1])
        if _has_finite_gradient(module, torch.tensor(row)):
            continue
        features = rows.features
        has_names = isinstance(features, pd.DataFrame) and features.shape == inputs.shape
        if has_names and pd.isna(features.iloc[positions[first], column]):
            name = f"column {features.columns[column]!r}"
        else:
            name = f"the network's input {column}"
        kind = "missing" if np.isnan(row.ravel()[column]) else "infinite"
        raise DataError(
            f"In {table_name} row {rows.ids[positions[first]]}, {name} is {kind}, which a network cannot take; "
            "fill it in, remove the row, or give a preprocessor that imputes."
        )


def _non_finite_cells(source: RowSource) -> tuple[Array, Array]:
    """Their rows and columns. A source that loads its rows on demand is not read just for this."""
    if isinstance(source, SparseSource):
        cells = source.matrix.tocoo()
        is_bad = ~np.isfinite(cells.data)
        return cells.row[is_bad], cells.col[is_bad]
    if isinstance(source, ArraySource) and not np.isfinite(source.values).all():
        positions, columns = np.nonzero(~np.isfinite(source.values.reshape(len(source.values), -1)))
        return positions, columns
    return np.empty(0, np.intp), np.empty(0, np.intp)


def _has_finite_gradient(module: Wrapper, rows: Tensor) -> bool:
    free = {name: tensor.detach().requires_grad_() for name, tensor in module.named_parameters()}
    batch = module.task.batch(moved(rows, next(module.parameters()).device))
    with torch.enable_grad():
        outputs = torch.func.functional_call(module, free, (batch,))
        gradients = torch.autograd.grad(outputs.sum(), list(free.values()), materialize_grads=True)
    return all(tensor.isfinite().all() for tensor in (outputs, *gradients))


def require_same_predictions(net: nn.Module, module: Wrapper, sample: Batch) -> None:
    """Refuse a network unless `module` gives its outputs, and each row has outputs that depend on that row alone."""
    device, untouched = first_tensor(sample).device, copy.deepcopy(net).eval()
    if next(net.parameters()).dtype == torch.float64 and not has_double_precision(device):
        untouched.float()
    precision = next(untouched.to(device).parameters()).dtype
    activation = module.activation
    middle = math.ceil(len(first_tensor(sample)) / 2)
    starts = range(0, len(first_tensor(sample)), middle)
    user_sample = map_batch(lambda tensor: tensor.to(precision) if tensor.is_floating_point() else tensor, sample)
    with torch.no_grad():
        with FasterLinear():
            logits, again = module(sample), module(sample)
        in_halves = torch.cat([module(index_batch(sample, slice(start, start + middle))) for start in starts])
        try:
            user_outputs = module.task.outputs(untouched, user_sample)
        except RuntimeError:  # Its forward casts to one precision, so it runs only as it was wrapped.
            user_outputs = module.outputs(sample)
    if not logits.isfinite().all():
        raise ModelError("The network's outputs are not finite; check its weights and the scale of the features.")
    outputs = activation.implied_outputs(logits)
    if not _agree(activation.implied_outputs(again), outputs, logits.dtype):
        raise ModelError(
            "The network gives other outputs each time, even in evaluation mode; turn its dropout or sampling off "
            "when self.training is False."
        )
    if not _agree(activation.implied_outputs(in_halves), outputs, logits.dtype):
        raise ModelError(
            "The network's outputs for a row depend on the other rows in its batch, so the row has no gradient of its "
            "own; check for batch_first=False, a softmax over dimension 0, or BatchNorm without running statistics."
        )
    if not _agree(outputs, activation.without_log(user_outputs.to(logits)), precision):
        raise ModelError(
            "The network's own outputs could not be reproduced, so its scores would describe another model; give it "
            "in single precision, with a forward that returns logits."
        )


def _agree(outputs: Tensor, expected: Tensor, precision: torch.dtype) -> bool:
    """Up to the rounding of that precision, or of the shortened products that `fp32_precision` allows."""
    rounding = max(8 * torch.finfo(precision).eps, 1e-2 if precision == torch.float32 else 1e-6)
    return bool((outputs - expected).abs().max() <= rounding * expected.abs().max() + 2e-3)
