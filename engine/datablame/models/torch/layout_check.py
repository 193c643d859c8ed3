"""Finding which of a network's layers can be hooked, by comparing their gradients with autograd's."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, islice

import torch
from torch import Tensor, nn
from torch.func import functional_call

from datablame.models.torch import parameter_layout
from datablame.models.torch.parameter_layout import Layer, Layout, State
from datablame.models.torch.per_row_gradients import through_one_layer
from datablame.models.torch.recording import of_rows, recording
from datablame.models.torch.tasks.batches import Batch


def verified_layout(module: nn.Module, state: State, batch: Batch) -> Layout:
    """The layout with hooks kept only where they reproduce autograd.

    That rules out a layer that is called twice, shares its weights, is bypassed, or has its rows on another axis.
    """
    candidates = parameter_layout.unverified_layout(module)
    parts = {layer.name: module.get_submodule(layer.name) for layer in candidates.layers if layer.hooked or layer.local}
    free = {name: state[name].detach().requires_grad_() for name in candidates.names}
    with torch.enable_grad(), recording(parts) as all_calls:
        outputs = functional_call(module, {**state, **free}, (batch,))
        weighted_output = outputs[-1] @ torch.linspace(1, 2, outputs.shape[1]).to(outputs)
    row_count = len(outputs)
    calls = {name: one for name, one in all_calls.items() if one.covers(row_count)}
    layer_outputs = [output for one in calls.values() for output in one.outputs]
    gradients = iter(torch.autograd.grad(weighted_output, [*free.values(), *layer_outputs], materialize_grads=True))
    by_autograd = {name: next(gradients) for name in free}
    slopes = {name: of_rows(list(islice(gradients, len(one.outputs))), row_count) for name, one in calls.items()}

    layers: list[Layer] = []
    for name, group in groupby(candidates.layers, lambda layer: layer.name):
        own = list(group)
        if name in calls:
            inputs = of_rows(calls[name].inputs, row_count)
            with suppress(RuntimeError):  # `vmap` cannot follow this layer.
                by_hook, checked = _last_row_by_hook(parts[name], own, state, inputs[-1:], slopes[name][-1:])
                expected = Layout(tuple(own)).join(by_autograd)
                is_one_batch = [len(tensor) for tensor in calls[name].inputs] == [row_count]
                # Two gradients of 0 agree, and prove nothing about inner batches.
                if (by_hook - expected).norm() <= 1e-2 * expected.norm() and (is_one_batch or expected.any()):
                    layers += checked
                    continue
        layers += [single for layer in own for single in layer.by_parameter()]
    return Layout(tuple(layers))


def _last_row_by_hook(
    part: nn.Module, layers: Sequence[Layer], state: State, inputs: Tensor, slopes: Tensor
) -> tuple[Tensor, Sequence[Layer]]:
    """That row's gradient in one module's parameters, and its layers with their positions counted."""
    if layers[0].local:
        return Layout(tuple(layers)).join(through_one_layer(part, layers, state, inputs, slopes), 1)[0], layers
    [factors] = parameter_layout.factors(part, inputs)
    [by_position] = parameter_layout.by_position(part, slopes)
    return (by_position.T @ factors).flatten(), [replace(layers[0], positions=len(factors))]
