"""One forward pass, from which per-row gradients can be drawn for any derivative in the outputs.

Linear and convolution layers give theirs through hooks. Other parameters go through `vmap`, and through a loop
over the rows where `vmap` cannot follow, as in recurrent layers.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from datablame.models.pipeline.parts import quietly
from datablame.models.torch import layout as layouts
from datablame.models.torch.layout import Layout, State
from datablame.numerics.products import FasterLinear
from datablame.numerics.row_gradients import Full, Outer, Piece, RowGradients


class Trace:
    def __init__(self, module: nn.Module, layout: Layout, state: State, inputs: Tensor) -> None:
        self._module, self._layout, self._state, self._inputs = module, layout, state, inputs
        self._parts = {layer.name: module.get_submodule(layer.name) for layer in layout.layers if layer.hooked}
        with torch.enable_grad(), FasterLinear(), recording(self._parts) as calls:
            self._attached: Tensor = functional_call(module, dict(state), (inputs,))
        self.outputs = self._attached.detach()
        self._layer_outputs = {name: made[0][1] for name, made in calls.items()}
        self.factors = {name: layouts.factors(self._parts[name], made[0][0]) for name, made in calls.items()}

    def output_gradients(self, wrt_outputs: Tensor) -> dict[str, Tensor]:
        """For each hooked layer, (rows, positions, outputs)."""
        if not self._layer_outputs:
            return {}
        found = torch.autograd.grad(
            self._attached, list(self._layer_outputs.values()), wrt_outputs, retain_graph=True, materialize_grads=True
        )
        return {
            name: layouts.by_position(self._parts[name], part)
            for name, part in zip(self._layer_outputs, found, strict=True)
        }

    def gradients(self, wrt_outputs: Tensor) -> RowGradients:
        hooked, others = self.output_gradients(wrt_outputs), self._unhooked(wrt_outputs)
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

        def pulled(values: dict[str, Tensor], row: Tensor, wrt: Tensor) -> Tensor:
            outputs: Tensor = functional_call(self._module, {**self._state, **values}, (row[None],))
            return (outputs[0] * wrt).sum()

        if not getattr(self._module, "defeats_vmap", False):
            with suppress(RuntimeError), quietly():
                return dict(vmap(grad(pulled), (None, 0, 0))(free, self._inputs, wrt_outputs))
            self._module.defeats_vmap = True  # type: ignore[assignment]
        free = {name: value.detach().requires_grad_() for name, value in free.items()}
        with torch.enable_grad(), without_cudnn():
            rows = [
                torch.autograd.grad(pulled(free, row, wrt), list(free.values()), materialize_grads=True)
                for row, wrt in zip(self._inputs, wrt_outputs, strict=True)
            ]
        return {name: torch.stack(column) for name, column in zip(free, zip(*rows, strict=True), strict=True)}


@contextmanager
def without_cudnn() -> Iterator[None]:
    """cuDNN's recurrent layers have no backward pass in evaluation mode, and no second derivative.

    `cudnn.flags` will not do: it reads the older TF32 switch, which raises once `fp32_precision` has been set.
    """
    before, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = before


@contextmanager
def recording(parts: dict[str, nn.Module]) -> Iterator[dict[str, list[tuple[Tensor, Tensor]]]]:
    """The input and output of every call of these modules, in the order of their first calls."""
    calls: dict[str, list[tuple[Tensor, Tensor]]] = defaultdict(list)

    def note(name: str, _: nn.Module, args: tuple[Tensor, ...], kwargs: dict[str, Tensor], output: Tensor) -> Tensor:
        inputs = args[0] if args else kwargs["input"]
        calls[name].append((inputs.detach(), output if output.requires_grad else output.requires_grad_()))
        return output.clone()  # An in-place activation must not overwrite the tensor that is kept.

    with ExitStack() as hooks:
        for name, part in parts.items():
            hooks.enter_context(part.register_forward_hook(partial(note, name), with_kwargs=True))
        yield calls


def verified(module: nn.Module, hoped: Layout, state: State, inputs: Tensor) -> Layout:
    """The layout with hooks kept only where they reproduce autograd.

    That rules out a layer that is called twice, shares its weights, is bypassed, or has its rows on another axis.
    """
    parts = {layer.name: module.get_submodule(layer.name) for layer in hoped.layers if layer.hooked}
    free = {name: state[name].detach().requires_grad_() for name in hoped.names}
    with torch.enable_grad(), recording(parts) as calls, without_cudnn():
        outputs = functional_call(module, {**state, **free}, (inputs,))
        pulled = outputs[-1] @ torch.linspace(1, 2, outputs.shape[1]).to(outputs)
    once = {
        name: made[0] for name, made in calls.items() if len(made) == 1 and made[0][0].shape[:1] == inputs.shape[:1]
    }
    found = torch.autograd.grad(pulled, [*free.values(), *(made[1] for made in once.values())], materialize_grads=True)
    truth, sound, outer = dict(zip(free, found, strict=False)), set(), set()
    for (name, (layer_input, _)), gradient in zip(once.items(), found[len(free) :], strict=True):
        factors = layouts.factors(parts[name], layer_input)
        read_off = (layouts.by_position(parts[name], gradient)[-1].T @ factors[-1]).flatten()
        expected = Layout(tuple(layer for layer in hoped.layers if layer.name == name)).join(truth)
        if (read_off - expected).norm() <= 1e-2 * expected.norm():
            sound.add(name)
            outer.update([name] if factors.shape[1] == 1 else [])
    return layouts.without(hoped, parts.keys() - sound, outer)
