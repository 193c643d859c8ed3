"""Per-row gradients of a network, kept in factors where a layer allows.

A linear layer's gradient for one row is the outer product g aᵀ of its output gradient and its input, so the
dot product of two is (a·a′)(g·g′) and the matrix is never formed. Other layers hold theirs in full.

A parameter vector is the layers' (outputs, inputs) matrices, flattened and joined in order.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from datablame.numerics.matrix_products import products

_WORKING_CELLS = 16_000_000


@dataclass(frozen=True, eq=False)
class Outer:
    """One layer's gradients as g (rows, outputs) and a (rows, inputs)."""

    g: Tensor
    a: Tensor

    @property
    def shape(self) -> tuple[int, int]:
        return self.g.shape[1], self.a.shape[1]

    def full(self) -> Tensor:
        return self.g[:, :, None] * self.a[:, None, :]

    def rotated(self, outputs: Tensor | None, inputs: Tensor | None) -> "Outer":
        return Outer(
            self.g if outputs is None else self.g @ outputs, self.a if inputs is None else products(self.a, inputs.T)
        )

    def scaled(self, factors: Tensor) -> "Outer":
        return Outer(self.g * factors[:, None], self.a)

    def summed(self, weights: Tensor) -> Tensor:
        return (self.g * weights[:, None]).T @ self.a

    def squares(self) -> Tensor:
        """The elementwise squares, summed over rows."""
        return self.g.square().T @ self.a.square()

    def inner(self, other: "Piece", metric: Tensor | None) -> Tensor:
        assert isinstance(other, Outer)
        g, a = self.g * other.g, self.a * other.a
        return g.sum(1) * a.sum(1) if metric is None else ((a @ metric.T) * g).sum(1)

    def weighted_dots(self, other: "Outer", metric: Tensor) -> Tensor:
        """(these rows, the other's) with each parameter weighted, a few outputs at a time. Nothing large is formed."""
        total = self.g.new_zeros((len(self.g), len(other.g)))
        by_output = other.g.T.contiguous()
        step = max(1, 512 // len(self.g))
        for weights, left, right in zip(metric.split(step), self.g.T.split(step), by_output.split(step), strict=True):
            weighted = (self.a * weights[:, None]).mul_(left[:, :, None]).flatten(0, 1)
            for through, factors in zip(products(weighted, other.a).split(len(self.g)), right, strict=True):
                total.addcmul_(through, factors)
        return total

    def against(self, matrices: Tensor) -> Tensor:
        count, outputs, inputs = matrices.shape
        step = max(1, _WORKING_CELLS // (4 * outputs * len(self.g)))
        through = (products(part.reshape(-1, inputs), self.a) for part in matrices.split(step))
        by_output = self.g.T.contiguous()
        return torch.cat([part.view(-1, outputs, len(self.g)).mul_(by_output).sum(1) for part in through]).view(
            count, -1
        )


@dataclass(frozen=True, eq=False)
class Full:
    """One layer's gradients as (rows, outputs, inputs)."""

    matrices: Tensor

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrices.shape[1], self.matrices.shape[2]

    def full(self) -> Tensor:
        return self.matrices

    def rotated(self, outputs: Tensor | None, inputs: Tensor | None) -> "Full":
        matrices = self.matrices if inputs is None else self.matrices @ inputs
        return Full(matrices if outputs is None else outputs.T @ matrices)

    def scaled(self, factors: Tensor) -> "Full":
        return Full(self.matrices * factors[:, None, None])

    def summed(self, weights: Tensor) -> Tensor:
        return torch.tensordot(weights, self.matrices, 1)  # type: ignore[no-any-return]

    def squares(self) -> Tensor:
        return self.matrices.square().sum(0)

    def inner(self, other: "Piece", metric: Tensor | None) -> Tensor:
        product = self.matrices * other.full()
        return (product if metric is None else product.mul_(metric)).sum((1, 2))

    def against(self, matrices: Tensor) -> Tensor:
        return products(matrices.flatten(1), self.matrices.flatten(1))


Piece = Outer | Full


@dataclass(frozen=True, eq=False)
class RowGradients:
    pieces: Sequence[Piece]

    def dots(self, other: "RowGradients") -> Tensor:
        """(these rows, the other's rows)."""
        total = None
        for left, right in zip(self.pieces, other.pieces, strict=True):
            if isinstance(left, Outer) and isinstance(right, Outer):
                inputs, outputs = products(left.a, right.a), products(left.g, right.g)
                total = inputs.mul_(outputs) if total is None else total.addcmul_(inputs, outputs)
            else:
                part = right.against(left.full())
                total = part if total is None else total.add_(part)
        assert total is not None
        return total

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


def joined(left: Sequence[RowGradients], right: Sequence[RowGradients]) -> tuple[RowGradients, RowGradients]:
    """Two sides whose one dot product is the sum of those at several checkpoints.

    A layer whose input is the same at all of them, as the first layer's is, then multiplies that input only once.
    """
    left_pieces: list[Piece] = []
    right_pieces: list[Piece] = []
    for position in range(len(left[0].pieces)):
        left_layer = [gradients.pieces[position] for gradients in left]
        right_layer = [gradients.pieces[position] for gradients in right]
        left_merged = _merged(left_layer)
        right_merged = None if left_merged is None else _merged(right_layer)
        if left_merged is None or right_merged is None:
            left_pieces += left_layer
            right_pieces += right_layer
        else:
            left_pieces.append(left_merged)
            right_pieces.append(right_merged)
    return RowGradients(left_pieces), RowGradients(right_pieces)


def _merged(pieces: Sequence[Piece]) -> Outer | None:
    """One layer at several checkpoints as a single outer product, or None unless its input is the same at all."""
    outers = [piece for piece in pieces if isinstance(piece, Outer)]
    if not outers or not all(torch.equal(piece.a, outers[0].a) for piece in outers[1:]):
        return None
    return Outer(torch.cat([piece.g for piece in outers], 1), outers[0].a)


def split(vectors: Tensor, shapes: Sequence[tuple[int, int]]) -> Iterator[Tensor]:
    """Parameter vectors (..., P) as each layer's (..., outputs, inputs)."""
    parts = vectors.split([rows * columns for rows, columns in shapes], dim=-1)
    return (part.unflatten(-1, shape) for part, shape in zip(parts, shapes, strict=True))
