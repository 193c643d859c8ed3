"""1 / (eigenvalue + damping) for a network's curvature, and gradients that have been weighted by it.

A large linear layer's values are replaced by a short sum of outer products that is within 1% of each. A weighted
gradient then stays factored, and a pair of rows costs a fraction of the layer's size. The flat input directions need
far fewer terms than the steep ones, so the two are taken apart.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from datablame.models.devices import in_double
from datablame.models.torch.curvature.spectra import Spectrum, transposed
from datablame.models.torch.network import Network, as_array
from datablame.numerics.arrays import Array
from datablame.numerics.row_gradients import Full, Outer, Piece, RowGradients, split

_LARGE = 2e7
"""A layer's parameters times the training rows. Below this, finding the terms takes longer than they save."""
_FLAT_SHARE = 0.75
"""Of a layer's input directions, those that count as flat."""
_MOST_COST = 0.8
"""Of the sum of outer products, as a share of the whole matrix's."""
TOLERANCE = 0.01
"""Of each value. EK-FAC itself is much further from the curvature than that."""


class _Block(NamedTuple):
    """Some input directions of a linear layer."""

    columns: slice
    terms: tuple[Tensor, Tensor] | None
    """The two sides of its outer products, if few enough will do."""


@dataclass(frozen=True, eq=False)
class InverseEigenvalues:
    network: Network
    spectrum: Spectrum
    damping: float

    @cached_property
    def values(self) -> Tensor:
        values = self._exact_values()
        for matrix, blocks in zip(split(values, self.spectrum.shapes), self._blocks, strict=True):
            for columns, terms in blocks:
                if terms is not None:
                    matrix[:, columns] = terms[0].T @ terms[1]
        return values

    @property
    def cells_per_target(self) -> int:
        cells = self.network.layout.size
        for terms in (block.terms for blocks in self._blocks for block in blocks):
            if terms is not None:
                cells += terms[0].numel() + terms[1].numel() - terms[0].shape[1] * terms[1].shape[1]
        return cells

    def as_targets(self, gradients: RowGradients) -> RowGradients:
        """The gradients times the inverse, ready for dot products with `as_rows`."""
        pieces: list[Piece] = []
        matrices = split(self.values, self.spectrum.shapes)
        layers = zip(gradients.pieces, matrices, self.spectrum.by_layer, self._blocks, strict=True)
        for piece, values, bases, blocks in layers:
            rotated = piece.rotated(*bases)
            if not blocks:
                pieces.append(Full(rotated.full() * values).rotated(*transposed(bases)))
            for columns, terms in blocks:
                part = _with_columns(rotated, columns)
                pieces.append(Full(part.full().mul_(values[:, columns])) if terms is None else part.weighted(*terms))
        return RowGradients(pieces)

    def as_rows(self, gradients: RowGradients) -> RowGradients:
        """A single outer product is cheap to turn into the eigenbasis. Elsewhere the targets are turned back."""
        pieces: list[Piece] = []
        for piece, bases, blocks in zip(gradients.pieces, self.spectrum.by_layer, self._blocks, strict=True):
            if blocks:
                rotated = piece.rotated(*bases)
                pieces += [_with_columns(rotated, block.columns) for block in blocks]
            else:
                pieces.append(piece)
        return RowGradients(pieces)

    def _exact_values(self) -> Tensor:
        return torch.reciprocal(self.spectrum.values + self.damping)

    @cached_property
    def _blocks(self) -> list[list[_Block]]:
        """For each layer. One whose gradient is no single outer product has none."""
        by_layer: list[list[_Block]] = []
        for position, layer in enumerate(self.network.layout.layers):
            if not layer.outer or self.spectrum.whole is not None:
                by_layer.append([])
            elif len(self.network.train) * math.prod(layer.shape) < _LARGE or layer.shape[1] < 2:
                by_layer.append([_Block(slice(None), None)])
            else:
                flat_count = int(_FLAT_SHARE * layer.shape[1])
                by_layer.append([self._block(position, 0, flat_count), self._block(position, flat_count, None)])
        return by_layer

    def _block(self, position: int, start: int, stop: int | None) -> _Block:
        def compute() -> dict[str, Array]:
            matrix = list(split(self._exact_values(), self.spectrum.shapes))[position][:, start:stop]
            sides = separated(matrix, int(_MOST_COST * matrix.numel() / sum(matrix.shape)))
            return {} if sides is None else {"outputs": as_array(sides[0]), "inputs": as_array(sides[1])}

        network = self.network
        stored = network.cache.remember(("separated", self.damping, position, start), compute)
        terms = (network.tensor(stored["outputs"]), network.tensor(stored["inputs"])) if stored else None
        return _Block(slice(start, stop), terms)


def _with_columns(piece: Piece, columns: slice) -> Outer:
    assert isinstance(piece, Outer)
    return Outer(piece.g, piece.a[:, columns].contiguous())


def separated(weights: Tensor, most_terms: int) -> tuple[Tensor, Tensor] | None:
    """Positive weights as a sum of outer products, or None if that takes more than `most_terms`.

    The two sides are (terms, rows) and (terms, columns). EK-FAC needs few terms, because its eigenvalues are nearly
    products of one number for each side.
    """
    if len(weights) > weights.shape[1]:
        sides = separated(weights.T, most_terms)
        return None if sides is None else (sides[1], sides[0])
    weights = in_double(weights)
    row_scale = weights.mean(1, keepdim=True)
    column_scale = (weights / row_scale).mean(0)
    balanced = weights / row_scale / column_scale
    left = torch.linalg.eigh(balanced @ balanced.T)[1].T.flip(0)[:most_terms]
    right = left @ balanced
    error, allowed = balanced.clone(), TOLERANCE * balanced
    for start in range(0, len(left), 2):
        stop = start + 2
        if (error.addmm_(left[start:stop].T, right[start:stop], alpha=-1).abs() <= allowed).all():
            return left[:stop] * row_scale.T, right[:stop] * column_scale
    return None
