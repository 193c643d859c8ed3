"""A way to call a network: from a batch to its outputs, and from those to each row's loss."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from datablame.errors import ModelError
from datablame.numerics.net_losses import NetLoss

Batch = Tensor | dict[str, Tensor]


def map_batch(function: Callable[[Tensor], Tensor], batch: Batch) -> Batch:
    """The batch with the function applied to each of its tensors."""
    if isinstance(batch, Tensor):
        return function(batch)
    return {name: function(tensor) for name, tensor in batch.items()}


def index_batch(batch: Batch, index: int | slice | None) -> Batch:
    """`batch[index]` on the axis of rows. None makes one row a batch of its own."""
    return map_batch(lambda tensor: tensor[index], batch)


def first_tensor(batch: Batch) -> Tensor:
    """The batch's main input, which tells its number of rows and its device."""
    return batch if isinstance(batch, Tensor) else next(iter(batch.values()))


def logits_in(returned: Any) -> Tensor:
    """The tensor of logits or numbers in whatever a network returned."""
    if isinstance(returned, Tensor):
        return returned
    if isinstance(returned, Mapping) and (len(returned) == 1 or "logits" in returned):
        return logits_in(returned.get("logits", next(iter(returned.values()))))
    if hasattr(returned, "logits"):
        return logits_in(returned.logits)
    if isinstance(returned, list | tuple):
        return logits_in(returned[0])
    raise ModelError(
        f"The network returns a {type(returned).__name__} without logits; give one with a head for the label, whose "
        "forward returns its logits or numbers."
    )


class Task(Protocol):
    @property
    def input_dtype(self) -> torch.dtype:
        """The type of the numbers that the network takes."""

    @property
    def loss(self) -> NetLoss:
        """Each row's loss as a function of its outputs, with the derivatives."""

    def batch(self, rows: Tensor) -> Batch:
        """Encoded rows as the network takes them."""

    def outputs(self, net: nn.Module, batch: Any) -> Tensor:
        """What the network returns for a batch of this task, as (rows, outputs)."""

    def with_loss(self, loss: NetLoss) -> "Task":
        """The same call under another loss. Which one fits is known only once the outputs have been counted."""
