"""Per-row gradients of a network, kept in factors where a layer allows.

A linear layer's gradient for one row is the outer product g aᵀ of its output gradient and its input, so the
dot product of two is (a·a′)(g·g′) and the matrix is never formed. Other layers hold theirs in full.

A parameter vector is the layers' (outputs, inputs) matrices, flattened and joined in order.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from datablame.numerics.products import products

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
        total, by_output = self.g.new_zeros((len(self.g), len(other.g))), other.g.T.contiguous()
        step = max(1, 512 // len(self.g))
        for weights, mine, theirs in zip(metric.split(step), self.g.T.split(step), by_output.split(step), strict=True):
            left = (self.a * weights[:, None]).mul_(mine[:, :, None]).flatten(0, 1)
            for through, factors in zip(products(left, other.a).split(len(self.g)), theirs, strict=True):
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
        for mine, theirs in zip(self.pieces, other.pieces, strict=True):
            if isinstance(mine, Outer) and isinstance(theirs, Outer):
                inputs, outputs = products(mine.a, theirs.a), products(mine.g, theirs.g)
                total = inputs.mul_(outputs) if total is None else total.addcmul_(inputs, outputs)
            else:
                part = theirs.against(mine.full())
                total = part if total is None else total.add_(part)
        assert total is not None
        return total

    def inner(self, other: "RowGradients", metric: Tensor | None = None) -> Tensor:
        """Each row with the same row of the other, weighting each parameter by `metric`."""
        metrics = [None] * len(self.pieces) if metric is None else list(self.matrices(metric))
        return torch.stack(
            [mine.inner(theirs, part) for mine, theirs, part in zip(self.pieces, other.pieces, metrics, strict=True)]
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
    sides: tuple[list[Piece], list[Piece]] = ([], [])
    for position in range(len(left[0].pieces)):
        layer = [[one.pieces[position] for one in side] for side in (left, right)]
        outers = [[one for one in side if isinstance(one, Outer)] for side in layer]
        is_shared = all(side and all(torch.equal(one.a, side[0].a) for one in side[1:]) for side in outers)
        for pieces, each, factored in zip(sides, layer, outers, strict=True):
            pieces += [Outer(torch.cat([one.g for one in factored], 1), factored[0].a)] if is_shared else each
    return RowGradients(sides[0]), RowGradients(sides[1])


def split(vectors: Tensor, shapes: Sequence[tuple[int, int]]) -> Iterator[Tensor]:
    """Parameter vectors (..., P) as each layer's (..., outputs, inputs)."""
    parts = vectors.split([rows * columns for rows, columns in shapes], dim=-1)
    return (part.unflatten(-1, shape) for part, shape in zip(parts, shapes, strict=True))
