"""The inputs and outputs of a network's layers during one forward pass."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn

from datablame.errors import ModelError
from datablame.models.torch.layers.parameter_layout import Layer, Reading
from datablame.models.torch.tasks.protocol import Batch, first_tensor


@dataclass(eq=False)
class Calls:
    """Every call of one layer, which can be read in two ways.

    As `batches`, each call has the next few rows. As `positions`, each has all of them: perhaps flattened together with
    their tokens, as in OPT, or once more for each use of a shared layer, as in ALBERT.
    """

    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)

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


@contextmanager
def recording(parts: dict[str, nn.Module]) -> Iterator[dict[str, Calls]]:
    """The calls of these modules, in the order of their first calls."""
    calls: dict[str, Calls] = defaultdict(Calls)

    def record(name: str, _: nn.Module, args: tuple[Tensor, ...], kwargs: dict[str, Tensor], output: Tensor) -> Tensor:
        calls[name].inputs.append(next(iter((*args, *kwargs.values()))).detach())
        calls[name].outputs.append(output if output.requires_grad else output.requires_grad_())
        return output.clone()  # An in-place activation must not overwrite the tensor that is kept.

    with ExitStack() as hooks:
        for name, part in parts.items():
            hooks.enter_context(part.register_forward_hook(partial(record, name), with_kwargs=True))
        yield calls
