"""Per-row gradients of a whole network, as one piece for each layer.

A parameter vector is the layers' (outputs, inputs) matrices, flattened and joined in order.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from datablame.numerics.gradient_pieces import Outer, Piece, add_dots


@dataclass(frozen=True, eq=False)
class RowGradients:
    pieces: Sequence[Piece]

    def add_dots(self, other: "RowGradients", total: Tensor) -> None:
        """Add to `total`, which is (these rows, the other's rows)."""
        for left, right in zip(self.pieces, other.pieces, strict=True):
            add_dots(total, left, right)

    def inner(self, other: "RowGradients", metric: Tensor | None = None) -> Tensor:
        """Each row with the same row of the other, weighting each parameter by `metric`."""
        metrics = [None] * len(self.pieces) if metric is None else list(self.matrices(metric))
        return torch.stack(
            [left.inner(right, part) for left, right, part in zip(self.pieces, other.pieces, metrics, strict=True)]
        ).sum(0)

    def against(self, vectors: Tensor) -> Tensor:
        """Parameter vectors (k, P) with each row, as (k, rows)."""
        return torch.stack(
            [piece.against(part) for piece, part in zip(self.pieces, self.matrices(vectors), strict=True)]
        ).sum(0)

    def summed(self, weights: Tensor) -> Tensor:
        return torch.cat([piece.summed(weights).flatten() for piece in self.pieces])

    def squares(self) -> Tensor:
        return torch.cat([piece.squares().flatten() for piece in self.pieces])

    def flat(self) -> Tensor:
        return torch.cat([piece.full().flatten(1) for piece in self.pieces], dim=1)

    def scaled(self, factors: Tensor) -> "RowGradients":
        return RowGradients([piece.scaled(factors) for piece in self.pieces])

    def unit(self) -> "RowGradients":
        """Each row scaled to length 1. A zero gradient stays zero."""
        lengths = self.inner(self).sqrt()
        return self.scaled(torch.where(lengths > 0, 1 / lengths, 0))

    def matrices(self, vectors: Tensor) -> Iterator[Tensor]:
        return split(vectors, [piece.shape for piece in self.pieces])


class AtCheckpoints:
    """Some rows' gradients at several checkpoints, whose dot products are summed.

    A layer whose input is the same at all of them, as the first layer's is, multiplies that input only once.
    """

    def __init__(self, by_checkpoint: Sequence[RowGradients]) -> None:
        self._layers = list(zip(*(gradients.pieces for gradients in by_checkpoint), strict=True))
        self._merged = [_merged(layer) for layer in self._layers]

    def add_dots(self, other: "AtCheckpoints", total: Tensor) -> None:
        for position, (left, right) in enumerate(zip(self._merged, other._merged, strict=True)):
            if left is not None and right is not None:
                add_dots(total, left, right)
            else:
                RowGradients(self._layers[position]).add_dots(RowGradients(other._layers[position]), total)


def _merged(pieces: Sequence[Piece]) -> Outer | None:
    """One layer at several checkpoints as a single outer product, or None unless its input is the same at all."""
    outers = [piece for piece in pieces if isinstance(piece, Outer)]
    if len(outers) < 2 or not all(torch.equal(piece.a, outers[0].a) for piece in outers[1:]):
        return None
    return Outer(torch.cat([piece.g for piece in outers], 1), outers[0].a)


def split(vectors: Tensor, shapes: Sequence[tuple[int, int]]) -> Iterator[Tensor]:
    """Parameter vectors (..., P) as each layer's (..., outputs, inputs)."""
    parts = vectors.split([rows * columns for rows, columns in shapes], dim=-1)
    return (part.unflatten(-1, shape) for part, shape in zip(parts, shapes, strict=True))
