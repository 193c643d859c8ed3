"""What is checked of a network before anything is computed: finite numbers, and predictions that are its own."""

import copy

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor, nn

from datablame.data.rows import Rows
from datablame.errors import DataError, ModelError
from datablame.models.torch.preparing import Prepared
from datablame.models.torch.tracing import without_cudnn
from datablame.numerics.arrays import Matrix, dense
from datablame.numerics.products import FasterLinear


def require_usable_cells(module: Prepared, rows: Rows, inputs: Matrix, which: str) -> None:
    """Refuse the first missing or infinite cell, unless the network fills such cells itself."""
    if sparse.issparse(inputs):
        cells = inputs.tocoo()
        is_bad = ~np.isfinite(cells.data)
        positions, columns = cells.row[is_bad], cells.col[is_bad]
    else:
        positions, columns = np.nonzero(~np.isfinite(inputs.reshape(len(inputs), -1)))
    for column, first in zip(*np.unique(columns, return_index=True), strict=True):
        row = dense(inputs[positions[first : first + 1]])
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
            f"In {which} row {rows.ids[positions[first]]}, {name} is {kind}, which a network cannot take; fill it in, "
            "remove the row, or give a preprocessor that imputes."
        )


def _has_finite_gradient(module: Prepared, rows: Tensor) -> bool:
    free = {name: tensor.detach().requires_grad_() for name, tensor in module.named_parameters()}
    with torch.enable_grad(), without_cudnn():
        outputs = torch.func.functional_call(module, free, (rows.to(next(module.parameters()).device),))
        gradients = torch.autograd.grad(outputs.sum(), list(free.values()), materialize_grads=True)
    return all(tensor.isfinite().all() for tensor in (outputs, *gradients))


def require_own_predictions(net: nn.Module, module: Prepared, sample: Tensor) -> None:
    """Refuse a network unless `module` gives its outputs, and each row has outputs that depend on that row alone."""
    precision, ending = next(net.parameters()).dtype, module.ending
    dtype = precision if module.input_dtype.is_floating_point else module.input_dtype
    untouched = copy.deepcopy(net).to(sample.device).eval()
    with torch.no_grad():
        with FasterLinear():
            logits, again = module(sample), module(sample)
        in_halves = torch.cat([module(half) for half in sample.chunk(2)])
        try:
            own = Prepared(untouched, module.shape, dtype, module.padding).outputs(sample)
        except RuntimeError:  # Its forward casts to one precision, so it runs only as it was prepared.
            own = module.outputs(sample)
    if not logits.isfinite().all():
        raise ModelError("The network's outputs are not finite; check its weights and the scale of the features.")
    ours = ending.implied(logits)
    if not _agree(ending.implied(again), ours, logits.dtype):
        raise ModelError(
            "The network gives other outputs each time, even in evaluation mode; turn its dropout or sampling off "
            "when self.training is False."
        )
    if not _agree(ending.implied(in_halves), ours, logits.dtype):
        raise ModelError(
            "The network's outputs for a row depend on the other rows in its batch, so the row has no gradient of its "
            "own; check for batch_first=False, a softmax over dimension 0, or BatchNorm without running statistics."
        )
    if not _agree(ours, ending.returned(own.to(logits)), precision):
        raise ModelError(
            "The network's own outputs could not be reproduced, so its scores would describe another model; give it "
            "in single precision, with a forward that returns logits."
        )


def _agree(ours: Tensor, theirs: Tensor, precision: torch.dtype) -> bool:
    """Up to the rounding of that precision, or of the shortened products that `fp32_precision` allows."""
    rounding = max(8 * torch.finfo(precision).eps, 1e-2 if precision == torch.float32 else 1e-6)
    return bool((ours - theirs).abs().max() <= rounding * theirs.abs().max() + 2e-3)
