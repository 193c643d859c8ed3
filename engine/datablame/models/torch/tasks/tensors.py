"""Calling a network that takes one tensor."""

import math
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor, nn

from datablame.data.row_sources import RowSource, spread_sample
from datablame.models.torch.tasks.protocol import logits_in
from datablame.numerics.net_losses import NetLoss, SquaredError

_SAMPLE_ROWS = 7


@dataclass(frozen=True)
class TensorTask:
    row_shape: tuple[int, ...]
    input_dtype: torch.dtype
    loss: NetLoss = field(default_factory=SquaredError)

    def batch(self, rows: Tensor) -> Tensor:
        return rows.to(self.input_dtype).reshape(-1, *self.row_shape)

    def outputs(self, net: nn.Module, batch: Tensor) -> Tensor:
        return logits_in(net(batch)).reshape(batch.shape[0], -1)

    def with_loss(self, loss: NetLoss) -> "TensorTask":
        return replace(self, loss=loss)


def candidates(net: nn.Module, source: RowSource, precision: torch.dtype) -> list[TensorTask]:
    """A task for each type and shape that the rows could be meant in. Whole numbers may be an embedding's indices."""
    dtypes = [precision]
    if not (spread_sample(source, _SAMPLE_ROWS) % 1).any():
        dtypes.append(torch.int64)
    return [TensorTask(shape, dtype) for dtype in dtypes for shape in _candidate_shapes(tuple(source.shape[1:]))]


def _candidate_shapes(row_shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """A row as it is, flat, with one channel, and as a square picture if it is flat and has the size of one."""
    size = math.prod(row_shape)
    shapes = [row_shape, (size,), (1, *row_shape)]
    for channels in (1, 3):
        side = math.isqrt(size // channels)
        if len(row_shape) == 1 and channels * side**2 == size:
            shapes.append((channels, side, side))
    return list(dict.fromkeys(shapes))
