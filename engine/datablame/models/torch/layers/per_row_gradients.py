"""One forward pass, from which per-row gradients can be drawn for any derivative in the outputs.

Linear and convolution layers give theirs through hooks. Other stock layers, such as normalisations, are hooked too,
and each then goes through `vmap` alone. What remains takes `vmap` over the whole network, or a loop over the rows where
`vmap` cannot follow, as with packed sequences.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap
from torch.overrides import TorchFunctionMode

from datablame.errors import ModelError
from datablame.models.pipeline.parts import quietly
from datablame.models.torch.layers import convolutions, parameter_layout
from datablame.models.torch.layers.parameter_layout import Layer, Layout, Reading, State
from datablame.models.torch.tasks import Batch, first_tensor, index_batch
from datablame.models.torch.wrapper import Wrapper
from datablame.numerics.row_gradients import Full, Piece, RowGradients, is_kept_in_full, layer_gradients


@dataclass(eq=False)
class Calls:
    """Every call of one layer, which can be read in two ways.

    As `batches`, each call has the next few rows. As `positions`, each has all of them: perhaps flattened together with
    their tokens, as in OPT, or once more for each use of a shared layer, as in ALBERT.
    """

    inputs: list[Tensor] = field(default_factory=list)
    taps: list[Tensor] = field(default_factory=list)
    """Zeros that count as added to each output, so that the gradient in them is the gradient in that output."""

    def covers(self, row_count: int, reading: Reading) -> bool:
        """Whether the calls can be read so. The last inner batch may be padded."""
        sizes = [len(tensor) if tensor.ndim else 0 for tensor in self.inputs]
        if len({tensor.shape[1:] for tensor in self.inputs}) != 1:
            return False
        if reading == "positions":
            return len(set(sizes)) == 1 and self.inputs[0].ndim > 1 and sizes[0] > 0 and sizes[0] % row_count == 0
        return sum(sizes[:-1]) < row_count <= sum(sizes) and sizes[-1] <= sizes[0]


def of_rows(by_call: Sequence[Tensor], row_count: int, reading: Reading) -> Tensor:
    """One tensor for the whole batch."""
    if reading == "positions":
        by_call = [tensor.reshape(row_count, -1, tensor.shape[-1]) for tensor in by_call]
    return (by_call[0] if len(by_call) == 1 else torch.cat(list(by_call), int(reading == "positions")))[:row_count]


def inputs_of(calls: Calls, layer: Layer, batch: Batch) -> Tensor:
    row_count, length = len(first_tensor(batch)), first_tensor(batch).shape[-1]
    if calls.covers(row_count, layer.reading):
        inputs = of_rows(calls.inputs, row_count, layer.reading)
        # A layer that gets only some of the tokens, as an expert does, has another number of positions.
        if layer.reading == "batches" or inputs.shape[1] == layer.positions or inputs.shape[1] % length == 0:
            return inputs
    raise ModelError(
        "The network calls its layers otherwise on some batches than on others, so its rows' gradients cannot be "
        "read; give one whose forward takes every row through the same layers."
    )


class _Tapped(torch.autograd.Function):
    """`output + zeros` with nothing computed or kept. An in-place activation may then overwrite it."""

    @staticmethod
    def forward(_: Any, output: Tensor, zeros: Tensor) -> Tensor:
        return output.detach()

    @staticmethod
    def backward(_: Any, slopes: Tensor) -> tuple[Tensor, Tensor]:
        return slopes, slopes


@contextmanager
def recording(parts: dict[str, nn.Module]) -> Iterator[dict[str, Calls]]:
    """The calls of these modules, in the order of their first calls."""
    calls: dict[str, Calls] = defaultdict(Calls)

    def record(name: str, _: nn.Module, args: tuple[Tensor, ...], kwargs: dict[str, Tensor], output: Tensor) -> Tensor:
        calls[name].inputs.append(next(iter((*args, *kwargs.values()))).detach())
        calls[name].taps.append(output.new_zeros(()).expand(output.shape).requires_grad_())
        tapped: Tensor = _Tapped.apply(output, calls[name].taps[-1])  # type: ignore[no-untyped-call]
        return tapped

    with ExitStack() as hooks:
        for name, part in parts.items():
            hooks.enter_context(part.register_forward_hook(partial(record, name), with_kwargs=True))
        yield calls


class StateForEachRow(TorchFunctionMode):
    """While this is entered, `vmap` can follow a recurrent layer, which adds each row's input to its first state."""

    _RECURRENT = (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu)
    _CELLS = (torch.lstm_cell, torch.gru_cell, torch.rnn_tanh_cell, torch.rnn_relu_cell)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (*self._RECURRENT, *self._CELLS):
            inputs, state, *others = args
            zero = inputs.new_zeros(())
            args = inputs, state + zero if isinstance(state, Tensor) else [part + zero for part in state], *others
        return func(*args, **(kwargs or {}))


class ForwardPass:
    """The outputs on one batch, with the graph kept for any number of backward passes.

    Passes over one batch at other weights may be given one `shared` dict, for the factors that are the batch's own.
    """

    def __init__(
        self, module: Wrapper, layout: Layout, state: State, *, batch: Batch, shared: dict[str, Tensor] | None = None
    ) -> None:
        self._module = module
        self.layout = layout
        self.state = state
        self._batch = batch
        self._recorded = {layer.name: layer for layer in layout.layers if layer.hooked or layer.local}
        self.parts = {name: module.get_submodule(name) for name in self._recorded}
        with torch.enable_grad(), module.shortcuts(), recording(self.parts) as self._calls:
            self._attached: Tensor = functional_call(module, dict(state), (batch,))
        self.outputs = self._attached.detach()
        self.inputs = {name: inputs_of(self._calls[name], layer, batch) for name, layer in self._recorded.items()}
        self.hooked = [layer.name for layer in layout.layers if layer.hooked]
        self._factors: dict[str, Tensor] = {}
        self._shared = {} if shared is None else shared

    def factors(self, name: str) -> Tensor:
        """What a hooked layer multiplies its matrix by, as (rows, positions, inputs)."""
        is_batch = self.inputs[name].data_ptr() == first_tensor(self._batch).data_ptr() != 0  # A subclass may have 0.
        known = self._shared if is_batch else self._factors
        if name not in known:
            known[name] = parameter_layout.factors(self.parts[name], self.inputs[name])
        return known[name]

    def output_gradients(self, wrt_outputs: Tensor) -> dict[str, Tensor]:
        """For each hooked layer, (rows, positions, outputs)."""
        backward_pass = BackwardPass(self, wrt_outputs, self._slopes(wrt_outputs, self.hooked))
        return {name: backward_pass.by_position(name) for name in self.hooked}

    def backward(self, wrt_outputs: Tensor) -> "BackwardPass":
        """For a quantity whose derivative in the outputs is `wrt_outputs` (rows, outputs)."""
        return BackwardPass(self, wrt_outputs, self._slopes(wrt_outputs, self.parts))

    def gradients(self, wrt_outputs: Tensor) -> RowGradients:
        return self.backward(wrt_outputs).gradients()

    def _slopes(self, wrt_outputs: Tensor, names: Collection[str]) -> dict[str, Tensor]:
        """The gradients in these layers' outputs."""
        taps = [tap for name in names for tap in self._calls[name].taps]
        if not taps:
            return {}
        gradients = iter(
            torch.autograd.grad(self._attached, taps, wrt_outputs, retain_graph=True, materialize_grads=True)
        )
        by_call = {name: list(islice(gradients, len(self._calls[name].taps))) for name in names}
        return {name: of_rows(by_call[name], len(wrt_outputs), self._recorded[name].reading) for name in names}

    def through_whole_network(self, wrt_outputs: Tensor) -> dict[str, Tensor]:
        """Each row's gradient in the parameters that no hook reaches."""
        remaining = [layer for layer in self.layout.layers if not (layer.hooked or layer.local)]
        free = {name: self.state[name] for layer in remaining for name in layer.parameters}
        if not free:
            return {}

        def weighted_output(values: dict[str, Tensor], row: Batch, wrt: Tensor) -> Tensor:
            outputs: Tensor = functional_call(self._module, {**self.state, **values}, (index_batch(row, None),))
            return (outputs[0] * wrt).sum()

        if not self._module.vmap_fails:
            with suppress(RuntimeError), quietly(), StateForEachRow():
                return dict(vmap(grad(weighted_output), (None, 0, 0))(free, self._batch, wrt_outputs))
            self._module.vmap_fails = True
        free = {name: value.detach().requires_grad_() for name, value in free.items()}
        with torch.enable_grad():
            zero = wrt_outputs.new_zeros((), requires_grad=True)  # A row that is routed elsewhere reaches none of them.
            rows = [
                torch.autograd.grad(
                    weighted_output(free, index_batch(self._batch, row), wrt) + zero,
                    list(free.values()),
                    materialize_grads=True,
                )
                for row, wrt in enumerate(wrt_outputs)
            ]
        return {name: torch.stack(column) for name, column in zip(free, zip(*rows, strict=True), strict=True)}


@dataclass(frozen=True, eq=False)
class BackwardPass:
    forward_pass: ForwardPass
    wrt_outputs: Tensor
    slopes: dict[str, Tensor]
    """The gradient in each recorded layer's output."""

    def by_position(self, name: str) -> Tensor:
        """A hooked layer's slopes as (rows, positions, outputs)."""
        return parameter_layout.by_position(self.forward_pass.parts[name], self.slopes[name])

    def gradients(self) -> RowGradients:
        forward = self.forward_pass
        layers = forward.layout.layers
        others = forward.through_whole_network(self.wrt_outputs)
        for name in self.slopes.keys() - set(forward.hooked):
            own = [layer for layer in layers if layer.name == name]
            others |= through_one_layer(
                forward.parts[name], own, forward.state, forward.inputs[name], self.slopes[name]
            )
        pieces: list[Piece] = []
        for layer in layers:
            if layer.hooked:
                pieces.append(self._by_hook(layer))
            else:
                pieces.append(Full(others[next(iter(layer.parameters))].reshape(len(self.wrt_outputs), 1, -1)))
        return RowGradients(pieces)

    def _by_hook(self, layer: Layer) -> Piece:
        forward = self.forward_pass
        part, inputs = forward.parts[layer.name], forward.inputs[layer.name]
        is_full = is_kept_in_full(layer.positions, *layer.shape)
        if is_full and isinstance(part, nn.Conv2d) and convolutions.is_faster_in_groups(part, inputs):
            return Full(convolutions.row_gradients(part, inputs, self.slopes[layer.name]))
        return layer_gradients(self.by_position(layer.name), forward.factors(layer.name))


def through_one_layer(
    part: nn.Module, layers: Iterable[Layer], state: State, inputs: Tensor, slopes: Tensor
) -> dict[str, Tensor]:
    """Each row's gradient in these parameters of one module, from its inputs and the gradients in its outputs."""
    wanted = [name for layer in layers for name in layer.parameters]
    prefix = wanted[0].rpartition(".")[0] + "."
    own = {name.removeprefix(prefix): tensor for name, tensor in state.items() if name.startswith(prefix)}

    def weighted_output(values: dict[str, Tensor], row: Tensor, slope: Tensor) -> Tensor:
        changed = {name.removeprefix(prefix): tensor for name, tensor in values.items()}
        outputs: Tensor = functional_call(part, own | changed, (row[None],))
        return (outputs[0] * slope).sum()

    with quietly():
        return dict(vmap(grad(weighted_output), (None, 0, 0))({name: state[name] for name in wanted}, inputs, slopes))
