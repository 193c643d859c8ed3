"""One forward pass, from which per-row gradients can be drawn for any derivative in the outputs.

Linear and convolution layers give theirs through hooks. Other parameters go through `vmap`, and through a loop
over the rows where `vmap` cannot follow, as in recurrent layers.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from datablame.models.pipeline.parts import quietly
from datablame.models.torch import parameter_layout
from datablame.models.torch.parameter_layout import Layout, State
from datablame.models.torch.tasks.batches import Batch, first_tensor, index_batch
from datablame.numerics.matrix_products import FasterLinear
from datablame.numerics.row_gradients import Full, Outer, Piece, RowGradients


class Call(NamedTuple):
    """One call of a layer."""

    input: Tensor
    output: Tensor


class ForwardPass:
    """The outputs on one batch, with the graph kept for any number of backward passes."""

    def __init__(self, module: nn.Module, layout: Layout, state: State, *, batch: Batch) -> None:
        self._module = module
        self._layout = layout
        self._state = state
        self._batch = batch
        self._parts = {layer.name: module.get_submodule(layer.name) for layer in layout.layers if layer.hooked}
        with torch.enable_grad(), FasterLinear(), recording(self._parts) as calls:
            self._attached: Tensor = functional_call(module, dict(state), (batch,))
        self.outputs = self._attached.detach()
        self._layer_outputs = {name: calls[name][0].output for name in calls}
        self.factors = {name: parameter_layout.factors(self._parts[name], calls[name][0].input) for name in calls}

    def output_gradients(self, wrt_outputs: Tensor) -> dict[str, Tensor]:
        """For each hooked layer, (rows, positions, outputs)."""
        if not self._layer_outputs:
            return {}
        gradients = torch.autograd.grad(
            self._attached, list(self._layer_outputs.values()), wrt_outputs, retain_graph=True, materialize_grads=True
        )
        return {
            name: parameter_layout.by_position(self._parts[name], part)
            for name, part in zip(self._layer_outputs, gradients, strict=True)
        }

    def gradients(self, wrt_outputs: Tensor) -> RowGradients:
        """Each row's gradient of a quantity whose derivative in the outputs is `wrt_outputs` (rows, outputs)."""
        hooked = self.output_gradients(wrt_outputs)
        others = self._unhooked(wrt_outputs)
        pieces: list[Piece] = []
        for layer in self._layout.layers:
            if not layer.hooked:
                pieces.append(Full(others[next(iter(layer.parameters))].reshape(len(wrt_outputs), 1, -1)))
            elif layer.outer:
                pieces.append(Outer(hooked[layer.name][:, 0], self.factors[layer.name][:, 0]))
            else:
                pieces.append(Full(hooked[layer.name].transpose(1, 2) @ self.factors[layer.name]))
        return RowGradients(pieces)

    def _unhooked(self, wrt_outputs: Tensor) -> dict[str, Tensor]:
        free = {
            name: self._state[name] for layer in self._layout.layers if not layer.hooked for name in layer.parameters
        }
        if not free:
            return {}

        def weighted_output(values: dict[str, Tensor], row: Batch, wrt: Tensor) -> Tensor:
            outputs: Tensor = functional_call(self._module, {**self._state, **values}, (index_batch(row, None),))
            return (outputs[0] * wrt).sum()

        if not getattr(self._module, "vmap_fails", False):
            with suppress(RuntimeError), quietly():
                return dict(vmap(grad(weighted_output), (None, 0, 0))(free, self._batch, wrt_outputs))
            self._module.vmap_fails = True  # type: ignore[assignment]
        free = {name: value.detach().requires_grad_() for name, value in free.items()}
        with torch.enable_grad(), without_cudnn():
            rows = [
                torch.autograd.grad(
                    weighted_output(free, index_batch(self._batch, row), wrt),
                    list(free.values()),
                    materialize_grads=True,
                )
                for row, wrt in enumerate(wrt_outputs)
            ]
        return {name: torch.stack(column) for name, column in zip(free, zip(*rows, strict=True), strict=True)}


@contextmanager
def without_cudnn() -> Iterator[None]:
    """cuDNN's recurrent layers have no backward pass in evaluation mode, and no second derivative.

    `cudnn.flags` will not do: it reads the older TF32 switch, which raises once `fp32_precision` has been set.
    """
    before = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = before


@contextmanager
def recording(parts: dict[str, nn.Module]) -> Iterator[dict[str, list[Call]]]:
    """The input and output of every call of these modules, in the order of their first calls."""
    calls: dict[str, list[Call]] = defaultdict(list)

    def record(name: str, _: nn.Module, args: tuple[Tensor, ...], kwargs: dict[str, Tensor], output: Tensor) -> Tensor:
        inputs = args[0] if args else kwargs["input"]
        calls[name].append(Call(inputs.detach(), output if output.requires_grad else output.requires_grad_()))
        return output.clone()  # An in-place activation must not overwrite the tensor that is kept.

    with ExitStack() as hooks:
        for name, part in parts.items():
            hooks.enter_context(part.register_forward_hook(partial(record, name), with_kwargs=True))
        yield calls


def verified_layout(module: nn.Module, state: State, batch: Batch) -> Layout:
    """The layout with hooks kept only where they reproduce autograd.

    That rules out a layer that is called twice, shares its weights, is bypassed, or has its rows on another axis.
    """
    candidates = parameter_layout.unverified_layout(module)
    parts = {layer.name: module.get_submodule(layer.name) for layer in candidates.layers if layer.hooked}
    free = {name: state[name].detach().requires_grad_() for name in candidates.names}
    with torch.enable_grad(), recording(parts) as calls, without_cudnn():
        outputs = functional_call(module, {**state, **free}, (batch,))
        weighted_output = outputs[-1] @ torch.linspace(1, 2, outputs.shape[1]).to(outputs)
    row_axis = first_tensor(batch).shape[:1]
    single_calls = {
        name: first for name, (first, *later) in calls.items() if not later and first.input.shape[:1] == row_axis
    }
    layer_outputs = [call.output for call in single_calls.values()]
    gradients = torch.autograd.grad(weighted_output, [*free.values(), *layer_outputs], materialize_grads=True)
    by_autograd = dict(zip(free, gradients, strict=False))
    hookable, outer = set(), set()
    for (name, call), gradient in zip(single_calls.items(), gradients[len(free) :], strict=True):
        factors = parameter_layout.factors(parts[name], call.input)
        by_hook = (parameter_layout.by_position(parts[name], gradient)[-1].T @ factors[-1]).flatten()
        expected = Layout(tuple(layer for layer in candidates.layers if layer.name == name)).join(by_autograd)
        if (by_hook - expected).norm() <= 1e-2 * expected.norm():
            hookable.add(name)
            if factors.shape[1] == 1:
                outer.add(name)
    return candidates.with_hooks(hookable, outer)
