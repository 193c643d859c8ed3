"""From a module and a study's rows to a `Network`, whose numbers are finite and whose predictions are its own."""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from datablame.data.row_sources import ArraySource, RowSource, SparseSource, as_row_source, spread_sample
from datablame.data.rows import Dataset, Rows
from datablame.data.target_types.protocol import TargetType
from datablame.errors import DataError, ModelError, first_line, listing
from datablame.models.devices import choose_device, has_double_precision, moved
from datablame.models.pipeline.parts import LabelTransform, Parts, fitted_labels
from datablame.models.torch import probing
from datablame.models.torch.layers import layout_check
from datablame.models.torch.layers.parameter_layout import is_transposed, state_of
from datablame.models.torch.loading import weights
from datablame.models.torch.network import LOCK, Encode, EncodedRows, Network
from datablame.models.torch.tasks import SAMPLE_ROWS, Batch, first_tensor, index_batch, map_batch
from datablame.models.torch.wrapper import Wrapper
from datablame.numerics.arrays import Array
from datablame.numerics.matrix_products import FasterLinear
from datablame.numerics.net_losses import net_loss
from datablame.store import process_memory
from datablame.store.cache import Cache

_PROBED_ROWS = 64


def encoder(parts: Parts) -> Encode:
    """The function that takes rows through the fitted preprocessing steps. The last may return a `RowSource`."""
    return lambda rows: as_row_source(_as_numbers(parts.transform(rows.features)))


def _as_numbers(features: Any) -> Any:
    if isinstance(features, pd.DataFrame):
        if text := [name for name, dtype in features.dtypes.items() if dtype.kind not in "iufb"]:
            raise ModelError(
                f"A network takes numbers, and {listing(text, 3)} holds none; ignore that column, or give the "
                "fitted preprocessor too, or a transformer's tokenizer."
            )
        return features.to_numpy(float, na_value=np.nan)
    if hasattr(features, "dtype") and features.dtype.kind not in "iufb":
        raise ModelError("A network takes numbers, and X holds other things; give the fitted preprocessor too.")
    return features


def wrap_with_sample(net: nn.Module, source: RowSource, device: object) -> tuple[Wrapper, Batch]:
    """A private copy of the module that takes these rows, and a batch of a few of them."""
    if torch.is_inference_mode_enabled():
        raise ModelError("A network has no gradients under torch.inference_mode(); make the study outside it.")
    for name, part in net.named_modules():
        if isinstance(part, torch.jit.ScriptModule) and (
            part is net or any(p.requires_grad for p in part.parameters())
        ):
            raise weights.no_gradients(f"The network's part {name!r}" if name else "The network", "TorchScript")
    weights.require_finite(net.state_dict(), {name for name, _ in net.named_parameters()}, "The network")
    sample = moved(torch.tensor(spread_sample(source, SAMPLE_ROWS)), choose_device(device))
    with LOCK:
        module = probing.wrap(net, source, sample)
    return module, module.task.batch(sample)


def build_from_parts(parts: Parts, data: Dataset, *, cache: Cache, device: object) -> Network:
    """The network at the head of `parts`, fed by their preprocessing steps."""
    encode = encoder(parts)
    return build_network(
        parts.head,
        encode=encode,
        train=EncodedRows(encode(data.train), fitted_labels(parts, data.train), data.train.weights),
        target_type=data.target_type,
        label_transform=parts.label_transform,
        cache=cache,
        device=device,
    )


def build_network(
    net: nn.Module,
    *,
    encode: Encode,
    train: EncodedRows,
    target_type: TargetType,
    label_transform: LabelTransform | None,
    cache: Cache,
    device: object,
) -> Network:
    """The module with its task, loss and parameter layout worked out, and checked against its own predictions."""
    process_memory.keep_between_batches()
    module, sample = wrap_with_sample(net, train.inputs, device)
    try:
        with LOCK:
            if len(target_type.classes):
                module.activation = probing.find_activation(module, sample)
            require_same_predictions(net, module, sample)
            probing.freeze_cut_off(module, _probed_batches(module, sample, train.inputs))
            if not module.task.input_dtype.is_floating_point:
                module.takes_token_ids = probing.takes_token_ids(module, sample)
        network = measured(module, sample, target_type.loss_name, encode=encode, train=train, cache=cache)
    except RuntimeError as error:
        raise ModelError(
            f"No gradient flows through the network ({first_line(error)}); give one that can be trained."
        ) from error
    return replace(network, label_transform=label_transform)


def _probed_batches(module: Wrapper, sample: Batch, source: RowSource) -> Iterator[Batch]:
    """The sample, and if that leaves a doubt, enough rows to take all but the rarest paths through a network."""
    yield sample
    device = first_tensor(sample).device
    for rows in torch.tensor(spread_sample(source, _PROBED_ROWS)).split(_PROBED_ROWS // 4):
        yield module.task.batch(moved(rows, device))


def measured(
    module: Wrapper, sample: Batch, loss_name: str, *, encode: Encode, train: EncodedRows, cache: Cache
) -> Network:
    """The module as a network, with its layout, its number of outputs and its size found on the sample."""
    with LOCK:
        probing.pool_before_relu(module, sample)
        state = state_of(module)
        layout = layout_check.verified_layout(module, state, sample)
        module.takes_channels_last = probing.can_take_channels_last(module, sample)
        outputs, activations, multiplications = _counts(module, index_batch(sample, slice(1)))
    loss = net_loss(loss_name, outputs)
    return Network(module, loss, layout, state, encode, train, cache, outputs, activations, multiplications)


def with_decay(network: Network, *, on_weights: float, on_biases: float) -> Network:
    """The network under the penalty ½ Σ decay · θ²."""
    decay = {name: on_biases if name.endswith("bias") else on_weights for name in network.layout.names}
    return replace(network, decay=decay)


def _counts(module: nn.Module, row: Batch) -> tuple[int, int, int]:
    """One row's outputs, activations and multiplications."""
    activations = first_tensor(row).numel()
    multiplications = 0

    def count(part: nn.Module, _: object, output: Any) -> None:
        nonlocal activations, multiplications
        if isinstance(output, tuple):
            output = output[0]
        if not isinstance(output, torch.Tensor):
            return
        activations += output.numel()
        matrices = [tensor for tensor in part.parameters(recurse=False) if tensor.ndim > 1]
        if not matrices:
            return
        width = matrices[0].shape[1 if is_transposed(part) else 0]
        positions = 1 if isinstance(part, nn.Embedding) else max(1, output.numel() // width)
        if isinstance(part, nn.Conv2d):  # Its patches may be held too.
            activations += positions * matrices[0][0].numel()
        multiplications += positions * sum(tensor.numel() for tensor in matrices)

    hooks = [part.register_forward_hook(count) for part in module.modules()]
    with torch.no_grad():
        outputs = module(row).shape[1]
    for hook in hooks:
        hook.remove()
    return outputs, activations, multiplications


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
            user_outputs = module.task.outputs(untouched, map_batch(torch.clone, user_sample))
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
        advice = "give it in single precision, with a forward that returns logits"
        if any(getattr(part, "use_nested_tensor", False) for part in net.modules()):
            advice = (
                "without gradients its TransformerEncoder gives zeros for padding, unlike in training, so leave the "
                "padding out of its pooling or build it with enable_nested_tensor=False"
            )
        raise ModelError(
            f"The network's own outputs could not be reproduced, so its scores would describe another model; {advice}."
        )


def _agree(outputs: Tensor, expected: Tensor, precision: torch.dtype) -> bool:
    """Up to the rounding of that precision, or of the shortened products that `fp32_precision` allows."""
    rounding = max(8 * torch.finfo(precision).eps, 1e-2 if precision == torch.float32 else 1e-6)
    return bool((outputs - expected).abs().max() <= rounding * expected.abs().max() + 2e-3)
