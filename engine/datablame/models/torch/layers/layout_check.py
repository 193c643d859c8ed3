"""Finding which of a network's layers can be hooked, by comparing their gradients with autograd's."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, islice

import torch
from torch import Tensor, nn
from torch.func import functional_call

from datablame.models.torch.layers import parameter_layout
from datablame.models.torch.layers.parameter_layout import Layer, Layout, Reading, State
from datablame.models.torch.layers.per_row_gradients import of_rows, recording, through_one_layer
from datablame.models.torch.tasks import Batch


def verified_layout(module: nn.Module, state: State, batch: Batch) -> Layout:
    """The layout with hooks kept only where they reproduce autograd.

    That rules out a layer that shares its weights with another, is bypassed, or has its rows on another axis or in
    another order.
    """
    candidates = parameter_layout.unverified_layout(module)
    parts = {layer.name: module.get_submodule(layer.name) for layer in candidates.layers if layer.hooked or layer.local}
    free = {name: state[name].detach().requires_grad_() for name in candidates.names}
    with torch.enable_grad(), recording(parts) as calls:
        outputs = functional_call(module, {**state, **free}, (batch,))
    row_count = len(outputs)

    def backward(row_weights: Tensor) -> tuple[dict[str, Tensor], dict[str, list[Tensor]]]:
        """The gradients in the parameters, and in the outputs of each layer's calls."""
        wrt_outputs = torch.outer(row_weights, torch.linspace(1, 2, outputs.shape[1])).to(outputs)
        tensors = [*free.values(), *(tap for one in calls.values() for tap in one.taps)]
        found = iter(torch.autograd.grad(outputs, tensors, wrt_outputs, retain_graph=True, materialize_grads=True))
        in_parameters = {name: next(found) for name in free}
        return in_parameters, {name: list(islice(found, len(one.taps))) for name, one in calls.items()}

    # Powers of two scale a gradient without rounding, and tell whose row each one is.
    marks = 2.0 ** torch.arange(row_count)
    by_autograd, slopes = backward(torch.ones(row_count))
    _, marked = backward(marks)

    def verified(name: str, own: list[Layer]) -> Sequence[Layer]:
        is_linear = own[0].hooked and parameter_layout.is_linear(parts[name])
        readings: list[Reading] = ["batches", "positions"] if is_linear else ["batches"]
        for reading in readings:
            if name not in calls or not calls[name].covers(row_count, reading):
                continue
            inputs, own_slopes, own_marked = (
                of_rows(by_call, row_count, reading) for by_call in (calls[name].inputs, slopes[name], marked[name])
            )
            with suppress(RuntimeError):  # `vmap` cannot follow this layer.
                by_hook, checked = _summed_by_hook(parts[name], own, state, inputs, own_slopes)
                expected = Layout(tuple(own)).join(by_autograd)
                is_one_batch = [len(tensor) for tensor in calls[name].inputs] == [row_count]
                # Two gradients of 0 agree, and prove nothing about any other arrangement.
                agrees = (by_hook - expected).norm() <= 1e-2 * expected.norm() and (is_one_batch or expected.any())
                if agrees and _is_scaled_by(marks, own_marked, own_slopes):
                    return [replace(layer, reading=reading) for layer in checked]
        return [single for layer in own for single in layer.by_parameter()]

    by_module = groupby(candidates.layers, lambda layer: layer.name)
    return Layout(tuple(layer for name, own in by_module for layer in verified(name, list(own))))


def _is_scaled_by(marks: Tensor, marked: Tensor, plain: Tensor) -> bool:
    unmarked = marked.reshape(len(marks), -1) / marks.to(marked)[:, None]
    return bool((unmarked - plain.reshape(len(marks), -1)).norm() <= 1e-3 * plain.norm())


def _summed_by_hook(
    part: nn.Module, layers: Sequence[Layer], state: State, inputs: Tensor, slopes: Tensor
) -> tuple[Tensor, Sequence[Layer]]:
    """The rows' summed gradient in one module's parameters, and its layers with their positions counted."""
    if layers[0].local:
        return Layout(tuple(layers)).join(through_one_layer(part, layers, state, inputs, slopes), 1).sum(0), layers
    factors, by_position = parameter_layout.factors(part, inputs), parameter_layout.by_position(part, slopes)
    summed = by_position.flatten(0, 1).T @ factors.flatten(0, 1)
    return summed.flatten(), [replace(layers[0], positions=factors.shape[1])]
