"""A way to call a network: from a batch to its outputs, and from those to each row's loss."""

from typing import Any, Protocol

import torch
from torch import Tensor, nn

from datablame.models.torch.tasks.batches import Batch
from datablame.numerics.net_losses import NetLoss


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
