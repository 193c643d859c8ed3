"""The inputs and outputs of a network's layers during one forward pass."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn

from datablame.errors import ModelError


@dataclass(eq=False)
class Calls:
    """Every call of one layer. There are several where the network cuts a batch into smaller ones."""

    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)

    def covers(self, row_count: int) -> bool:
        """Whether the calls can be read as these rows in order, with the last inner batch perhaps padded."""
        sizes = [len(tensor) if tensor.ndim else 0 for tensor in self.inputs]
        is_alike = len({tensor.shape[1:] for tensor in self.inputs}) == 1
        return is_alike and sum(sizes[:-1]) < row_count <= sum(sizes) and sizes[-1] <= sizes[0]


def of_rows(by_call: Sequence[Tensor], row_count: int) -> Tensor:
    """One tensor for the whole batch."""
    return (by_call[0] if len(by_call) == 1 else torch.cat(list(by_call)))[:row_count]


def inputs_of(calls: Calls, row_count: int) -> Tensor:
    if not calls.covers(row_count):
        raise ModelError(
            "The network calls its layers otherwise on some batches than on others, so its rows' gradients cannot be "
            "read; give one whose forward takes every row through the same layers."
        )
    return of_rows(calls.inputs, row_count)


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
