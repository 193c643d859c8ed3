"""From a module and some encoded rows to a `Network`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import nn

from datablame.data.row_sources import RowSource, as_row_source
from datablame.data.rows import Rows
from datablame.errors import ModelError, first_line, listing
from datablame.models.pipeline.inputs import rejected
from datablame.models.pipeline.parts import LabelTransform, Parts
from datablame.models.torch import checking, layout, padding, preparing, tracing, weights
from datablame.models.torch.network import LOCK, EncodedRows, Network
from datablame.models.torch.run import state_of
from datablame.models.torch.tasks import Batch, first_tensor, index_batch
from datablame.numerics.arrays import Matrix
from datablame.numerics.net_losses import Logistic, NetLoss, Softmax, SquaredError
from datablame.store.cache import Cache

Encode = Callable[[Rows], Matrix]

_SAMPLE_ROWS = 7


def encoding(steps: tuple[Any, ...]) -> Encode:
    """Rows as numbers, after any fitted preprocessing."""

    def encode(rows: Rows) -> Matrix:
        try:
            features = Parts(steps, None).transform(rows.features)
        except Exception as error:  # The user's own code runs here.
            raise rejected(error) from error
        if isinstance(features, pd.DataFrame):
            if text := [name for name, dtype in features.dtypes.items() if dtype.kind not in "iufb"]:
                raise ModelError(
                    f"A network takes numbers, and {listing(text, 3)} holds none; ignore that column, or give the "
                    "fitted preprocessor too."
                )
            return features.to_numpy(float, na_value=np.nan)
        if getattr(features, "dtype", np.dtype(float)).kind not in "iufb":
            raise ModelError("A network takes numbers, and X holds other things; give the fitted preprocessor too.")
        return features.tocsr() if sparse.issparse(features) else features

    return encode


def prepared(net: nn.Module, inputs: Matrix | RowSource, device: object) -> tuple[preparing.Prepared, Batch]:
    """A private copy of the module that takes these rows, and a batch of a few of them."""
    weights.require_finite(net.state_dict(), {name for name, _ in net.named_parameters()}, "The network")
    source = as_row_source(inputs)
    positions = np.unique(np.linspace(0, source.shape[0] - 1, _SAMPLE_ROWS).astype(np.intp))
    sample = torch.tensor(source.read(positions)).to(preparing.choose_device(device))
    with LOCK:
        module = preparing.prepare(net, sample, padding.token(net, source))
    return module, module.task.batch(sample)


def bind(
    net: nn.Module,
    encode: Encode,
    train: EncodedRows,
    classes: bool,
    cache: Cache,
    device: object,
    transform: LabelTransform | None = None,
) -> Network:
    module, sample = prepared(net, train.inputs, device)
    try:
        with LOCK:
            if classes:
                module.ending = preparing.find_ending(module, sample)
            checking.require_same_predictions(net, module, sample)
            state = state_of(module)
            layers = tracing.verified(module, layout.candidates(module), state=state, batch=sample)
            output_count, activations, products = _measured(module, index_batch(sample, slice(1)))
    except RuntimeError as error:
        raise ModelError(
            f"No gradient flows through the network ({first_line(error)}); give one that can be trained."
        ) from error
    module.task = module.task.with_loss(_loss(classes, output_count))
    return Network(
        module=module,
        layout=layers,
        state=state,
        encode=encode,
        train=train,
        cache=cache,
        activations=activations,
        products=products,
        label_transform=transform,
    )


def _loss(has_classes: bool, output_count: int) -> NetLoss:
    if not has_classes:
        return SquaredError()
    return Logistic() if output_count == 1 else Softmax()


def with_decay(network: Network, on_weights: float, on_biases: float) -> Network:
    decay = {name: on_biases if name.endswith("bias") else on_weights for name in network.layout.names}
    return replace(network, decay=decay)


def _measured(module: nn.Module, row: Batch) -> tuple[int, int, int]:
    """For one row: its outputs, the numbers that a forward pass holds, and its multiplications."""
    activations = first_tensor(row).numel()
    products = 0

    def count(part: nn.Module, _: object, output: Any) -> None:
        nonlocal activations, products
        if isinstance(output, tuple):
            output = output[0]
        if not isinstance(output, torch.Tensor):
            return
        activations += output.numel()
        matrices = [tensor for tensor in part.parameters(recurse=False) if tensor.ndim > 1]
        if not matrices:
            return
        positions = 1 if isinstance(part, nn.Embedding) else max(1, output.numel() // len(matrices[0]))
        if isinstance(part, nn.Conv2d):  # Its patches are held too.
            activations += positions * matrices[0][0].numel()
        products += positions * sum(tensor.numel() for tensor in matrices)

    hooks = [part.register_forward_hook(count) for part in module.modules()]
    with torch.no_grad():
        outputs = module(row).shape[1]
    for hook in hooks:
        hook.remove()
    return outputs, activations, products
