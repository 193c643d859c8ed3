"""Per-row gradients of a network, as one piece for each layer, kept in factors where that is smaller.

A linear layer's gradient for one row is the outer product g aᵀ of its output gradient and its input, so the dot
product of two is (a·a′)(g·g′) and the matrix is never formed. A layer that is applied at a few pixels or tokens has a
sum of such products. Other layers hold their gradients in full.

A parameter vector is the layers' (outputs, inputs) matrices, flattened and joined in order.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from datablame.numerics.matrix_products import products

_WORKING_CELLS = 16_000_000
"""64 MB in single precision, which keeps memory level."""
_PRODUCT_ROWS = 512
"""Enough rows for a matrix product to run at full speed."""
_GPU_SCALE = 32
"""A GPU takes so many times as much of both, or it waits for Python between small products."""
_FORMING_COST = 30
"""Writing out a gradient and reading it again takes as long as about so many products with it."""


@dataclass(frozen=True, eq=False)
class Outer:
    """As g (rows, outputs) and a (rows, inputs)."""

    g: Tensor
    a: Tensor
    positions = 1

    def __len__(self) -> int:
        return len(self.g)

    @property
    def shape(self) -> tuple[int, int]:
        return self.g.shape[1], self.a.shape[1]

    def full(self) -> Tensor:
        return self.g[:, :, None] * self.a[:, None, :]

    def rotated(self, outputs: Tensor | None, inputs: Tensor | None) -> "Outer":
        return Outer(
            self.g if outputs is None else products(self.g, outputs.T),
            self.a if inputs is None else products(self.a, inputs.T),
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

    def weighted(self, on_outputs: Tensor, on_inputs: Tensor) -> "OuterSum":
        """With parameter (o, i) multiplied by Σ_r on_outputs[r, o] · on_inputs[r, i]."""
        return OuterSum(self.g[:, None] * on_outputs, self.a[:, None] * on_inputs)

    def against(self, matrices: Tensor) -> Tensor:
        count, outputs, inputs = matrices.shape
        if count > inputs:  # The gradients in full are then smaller than the matrices times their inputs.
            return _against_in_full(self, matrices)
        step = max(1, _scale(matrices) * _WORKING_CELLS // (4 * outputs * len(self.g)))
        through = (products(part.reshape(-1, inputs), self.a) for part in matrices.split(step))
        by_output = self.g.T.contiguous()
        return torch.cat([part.view(-1, outputs, len(self.g)).mul_(by_output).sum(1) for part in through]).view(
            count, -1
        )


@dataclass(frozen=True, eq=False)
class OuterSum:
    """As g (rows, positions, outputs) and a (rows, positions, inputs)."""

    g: Tensor
    a: Tensor

    def __len__(self) -> int:
        return len(self.g)

    @property
    def shape(self) -> tuple[int, int]:
        return self.g.shape[2], self.a.shape[2]

    @property
    def positions(self) -> int:
        return self.g.shape[1]

    def terms(self) -> Outer:
        """Each position as a row of its own."""
        return Outer(self.g.flatten(0, 1), self.a.flatten(0, 1))

    def full(self) -> Tensor:
        return self.g.mT @ self.a

    def rotated(self, outputs: Tensor | None, inputs: Tensor | None) -> "OuterSum":
        terms = self.terms().rotated(outputs, inputs)
        return OuterSum(terms.g.unflatten(0, self.g.shape[:2]), terms.a.unflatten(0, self.g.shape[:2]))

    def scaled(self, factors: Tensor) -> "OuterSum":
        return OuterSum(self.g * factors[:, None, None], self.a)

    def summed(self, weights: Tensor) -> Tensor:
        return self.terms().summed(weights.repeat_interleave(self.positions))

    def squares(self) -> Tensor:
        total = self.g.new_zeros(self.shape)
        for matrices in in_full(self):
            total += matrices.square_().sum(0)
        return total

    def inner(self, other: "Piece", metric: Tensor | None) -> Tensor:
        pairs = zip(in_full(self), in_full(other), strict=True)
        return torch.cat([Full(left).inner(Full(right), metric) for left, right in pairs])

    def against(self, matrices: Tensor) -> Tensor:
        if len(matrices) * self.positions < len(matrices) + self.positions + _FORMING_COST:
            return self.terms().against(matrices).view(len(matrices), len(self), -1).sum(2)
        return _against_in_full(self, matrices)


@dataclass(frozen=True, eq=False)
class Full:
    """As (rows, outputs, inputs)."""

    matrices: Tensor

    def __len__(self) -> int:
        return len(self.matrices)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrices.shape[1], self.matrices.shape[2]

    def full(self) -> Tensor:
        return self.matrices

    def rotated(self, outputs: Tensor | None, inputs: Tensor | None) -> "Full":
        matrices = self.matrices
        if inputs is not None:
            matrices = products(matrices.flatten(0, 1), inputs.T).unflatten(0, matrices.shape[:2])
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


Piece = Outer | OuterSum | Full


def is_kept_in_full(positions: int, outputs: int, inputs: int) -> bool:
    """Whether a row's gradient is a sum of outer products whose factors are no smaller than itself."""
    return positions != 1 and positions * (outputs + inputs) >= outputs * inputs


def kept_cells(positions: int, outputs: int, inputs: int) -> int:
    """What one row's gradient takes in `layer_gradients`."""
    return outputs * inputs if is_kept_in_full(positions, outputs, inputs) else positions * (outputs + inputs)


def layer_gradients(g: Tensor, a: Tensor) -> Piece:
    """The smallest form, from the two factors as (rows, positions, width)."""
    _, positions, outputs = g.shape
    if positions == 1:
        return Outer(g[:, 0], a[:, 0])
    if not is_kept_in_full(positions, outputs, a.shape[2]):
        return OuterSum(g.contiguous(), a.contiguous())
    return Full((a.mT @ g).mT.contiguous())  # Of the two orders, this one is the faster for a narrow layer.


def in_full(piece: Piece) -> Iterator[Tensor]:
    """The gradients as (rows, outputs, inputs), for as many rows at a time as working memory holds."""
    like = piece.matrices if isinstance(piece, Full) else piece.g
    step = max(1, _scale(like) * _WORKING_CELLS // 4 // math.prod(piece.shape))
    if isinstance(piece, Full):
        return iter(torch.split(piece.matrices, step))
    return (type(piece)(g, a).full() for g, a in zip(piece.g.split(step), piece.a.split(step), strict=True))


def _scale(like: Tensor) -> int:
    return _GPU_SCALE if like.is_cuda else 1


def _against_in_full(piece: Piece, matrices: Tensor) -> Tensor:
    return torch.cat([Full(part).against(matrices) for part in in_full(piece)], 1)


def add_dots(total: Tensor, left: Piece, right: Piece) -> None:
    """Add the dot products of the left rows with the right ones to `total`, by the cheapest way."""
    if isinstance(left, Full):
        total += right.against(left.matrices)
    elif isinstance(right, Full) or not _is_cheaper_in_factors(left, right):
        total += torch.cat([right.against(matrices) for matrices in in_full(left)])
    elif isinstance(right, Outer):
        _add_factored_dots(total, left, right)
    else:
        by_position = total.new_zeros((len(left), len(right) * right.positions))
        _add_factored_dots(by_position, left, right.terms())
        total += by_position.unflatten(1, (len(right), right.positions)).sum(2)


def _add_factored_dots(total: Tensor, left: Outer | OuterSum, right: Outer) -> None:
    """A few of the left side's positions at a time, so that nothing large is formed."""
    step = max(1, _scale(total) * _PRODUCT_ROWS // len(left))
    g, a = (side.reshape(len(left), left.positions, -1).transpose(0, 1).split(step) for side in (left.g, left.a))
    for some_g, some_a in zip(g, a, strict=True):
        outputs, inputs = products(some_g.flatten(0, 1), right.g), products(some_a.flatten(0, 1), right.a)
        for first, second in zip(outputs.split(len(left)), inputs.split(len(left)), strict=True):
            total.addcmul_(first, second)


def _is_cheaper_in_factors(left: Outer | OuterSum, right: Outer | OuterSum) -> bool:
    forming = sum((_FORMING_COST + one.positions) / len(other) for one, other in ((left, right), (right, left)))
    pairs = left.positions * right.positions
    return pairs == 1 or pairs * sum(left.shape) < (1 + forming) * math.prod(left.shape)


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
    if len(outers) < 2 or not all(one.a.is_set_to(outers[0].a) or torch.equal(one.a, outers[0].a) for one in outers):
        return None
    return Outer(torch.cat([piece.g for piece in outers], 1), outers[0].a)


def split(vectors: Tensor, shapes: Sequence[tuple[int, int]]) -> Iterator[Tensor]:
    """Parameter vectors (..., P) as each layer's (..., outputs, inputs)."""
    parts = vectors.split([rows * columns for rows, columns in shapes], dim=-1)
    return (part.unflatten(-1, shape) for part, shape in zip(parts, shapes, strict=True))
