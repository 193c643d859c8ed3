"""The known ways to call a network. A new one is a `Task`, a function that proposes it, and a line here."""

from collections.abc import Callable, Sequence

import torch
from torch import nn

from datablame.data.row_sources import RowSource
from datablame.models.torch.tasks import tensors, tokens
from datablame.models.torch.tasks.protocol import Task

Proposer = Callable[[nn.Module, RowSource, torch.dtype], Sequence[Task]]
"""From a network, its training rows and its precision, to the tasks that could suit it."""

PROPOSERS: list[Proposer] = [
    tokens.candidates,
    tensors.candidates,
]
"""The most specific comes first."""


def candidate_tasks(net: nn.Module, source: RowSource, precision: torch.dtype) -> Sequence[Task]:
    """The tasks of the first proposer that has any, in the order to try them."""
    for propose in PROPOSERS:
        if tasks := propose(net, source, precision):
            return tasks
    return []
