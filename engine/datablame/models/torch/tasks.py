"""The ways to call a network: from a batch to its outputs, and from those to each row's loss.

A batch is a tensor or a dict of tensors, with the rows on the first axis. Gradient code never looks inside one.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from datablame.errors import ModelError
from datablame.numerics.net_losses import NetLoss, SquaredError

Batch = Tensor | dict[str, Tensor]

ATTENTION_MASK = "attention_mask"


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


@dataclass(frozen=True)
class TensorTask:
    """The network takes one tensor."""

    row_shape: tuple[int, ...]
    input_dtype: torch.dtype
    loss: NetLoss = field(default_factory=SquaredError)

    def batch(self, rows: Tensor) -> Tensor:
        return rows.to(self.input_dtype).reshape(-1, *self.row_shape)

    def outputs(self, net: nn.Module, batch: Tensor) -> Tensor:
        return _logits(net(batch)).reshape(batch.shape[0], -1)

    def with_loss(self, loss: NetLoss) -> "TensorTask":
        return replace(self, loss=loss)


@dataclass(frozen=True)
class TokenTask:
    """The network takes padded token ids, and an attention mask that leaves the padding out."""

    padding_token: int
    loss: NetLoss = field(default_factory=SquaredError)
    input_dtype = torch.int64

    def batch(self, rows: Tensor) -> dict[str, Tensor]:
        tokens = rows.to(self.input_dtype)
        return {"input_ids": tokens, ATTENTION_MASK: (tokens != self.padding_token).long()}

    def outputs(self, net: nn.Module, batch: dict[str, Tensor]) -> Tensor:
        tokens = batch["input_ids"]
        return _logits(net(tokens, attention_mask=batch[ATTENTION_MASK])).reshape(tokens.shape[0], -1)

    def with_loss(self, loss: NetLoss) -> "TokenTask":
        return replace(self, loss=loss)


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


def _logits(returned: Any) -> Tensor:
    """The tensor of logits or numbers in whatever a network returned."""
    if isinstance(returned, Tensor):
        return returned
    if isinstance(returned, Mapping) and (len(returned) == 1 or "logits" in returned):
        return _logits(returned.get("logits", next(iter(returned.values()))))
    if hasattr(returned, "logits"):
        return _logits(returned.logits)
    if isinstance(returned, list | tuple):
        return _logits(returned[0])
    raise ModelError(
        f"The network returns a {type(returned).__name__} without logits; give one with a head for the label, whose "
        "forward returns its logits or numbers."
    )
