"""From a module and some encoded rows to a `Network`."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import nn

from datablame.data.row_sources import RowSource, spread_sample
from datablame.data.rows import Dataset
from datablame.data.target_types.protocol import TargetType
from datablame.errors import ModelError, first_line
from datablame.models.devices import choose_device, moved
from datablame.models.pipeline.parts import LabelTransform, Parts, fitted_labels
from datablame.models.torch import validation, wrapper
from datablame.models.torch.encoding import Encode, EncodedRows, encoder
from datablame.models.torch.layers import layout_check
from datablame.models.torch.layers.parameter_layout import is_transposed, state_of
from datablame.models.torch.loading import weights
from datablame.models.torch.network import LOCK, Network
from datablame.models.torch.tasks.protocol import Batch, first_tensor, index_batch
from datablame.numerics.net_losses import net_loss
from datablame.store.cache import Cache

_SAMPLE_ROWS = 7


def wrap_with_sample(net: nn.Module, source: RowSource, device: object) -> tuple[wrapper.Wrapper, Batch]:
    """A private copy of the module that takes these rows, and a batch of a few of them."""
    weights.require_finite(net.state_dict(), {name for name, _ in net.named_parameters()}, "The network")
    sample = moved(torch.tensor(spread_sample(source, _SAMPLE_ROWS)), choose_device(device))
    with LOCK:
        module = wrapper.wrap(net, source, sample)
    return module, module.task.batch(sample)


def build_from_parts(parts: Parts, data: Dataset, *, cache: Cache, device: object) -> Network:
    """The network at the head of `parts`, fed by their preprocessing steps."""
    encode = encoder(parts.steps)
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
    module, sample = wrap_with_sample(net, train.inputs, device)
    try:
        with LOCK:
            if len(target_type.classes):
                module.activation = wrapper.find_activation(module, sample)
            validation.require_same_predictions(net, module, sample)
            state = state_of(module)
            layout = layout_check.verified_layout(module, state, sample)
            module.takes_channels_last = wrapper.can_take_channels_last(module, sample)
            cost = forward_cost(module, index_batch(sample, slice(1)))
    except RuntimeError as error:
        raise ModelError(
            f"No gradient flows through the network ({first_line(error)}); give one that can be trained."
        ) from error
    module.task = module.task.with_loss(net_loss(target_type.loss_name, cost.outputs))
    return Network(
        module=module,
        layout=layout,
        state=state,
        encode=encode,
        train=train,
        cache=cache,
        activations=cost.activations,
        multiplications=cost.multiplications,
        label_transform=label_transform,
    )


def with_decay(network: Network, *, on_weights: float, on_biases: float) -> Network:
    """The network under the penalty ½ Σ decay · θ²."""
    decay = {name: on_biases if name.endswith("bias") else on_weights for name in network.layout.names}
    return replace(network, decay=decay)


class ForwardCost(NamedTuple):
    """Counts for one row."""

    outputs: int
    activations: int
    multiplications: int


def forward_cost(module: nn.Module, row: Batch) -> ForwardCost:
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
    return ForwardCost(outputs, activations, multiplications)
