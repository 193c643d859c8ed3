"""Dot products of the targets' gradients with the training rows', streamed so that memory stays level.

With `shares`, the targets are averaged first, and one row of scores comes back.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from datablame.models.torch.curvature import Spectrum, transposed
from datablame.models.torch.inverses import Inverse
from datablame.models.torch.network import Batch, Network, Quantity, finite
from datablame.numerics.arrays import Array
from datablame.numerics.row_gradients import Full, Outer, RowGradients, joined, split
from datablame.progress import track

_STAGE = "Comparing gradients"
_TOGETHER = 5
_MANY_TARGETS = 5


def dots(checkpoints: Sequence[tuple[Network, float]], targets: Batch, shares: Array | None, normalise: bool) -> Array:
    """Plain dot products, summed over the checkpoints at their rates. They never leave their factored form."""
    first = checkpoints[0][0]
    train, total = first.train, empty(first, targets, shares)

    def of(network: Network, batch: Batch, quantity: Quantity) -> RowGradients:
        return network.gradients(batch, quantity).unit() if normalise else network.gradients(batch, quantity)

    seconds = len(checkpoints) * (first.pass_seconds(len(train)) + first.dot_seconds(total.numel(), True))
    if shares is not None:
        for network, rate in track(checkpoints, _STAGE, seconds):
            sums = (
                of(network, targets[part], "loss").summed(network.tensor(shares[part]))
                for part in network.parts(len(targets))
            )
            mean = sum(sums, torch.zeros_like(network.theta))[None] * rate
            for rows in network.parts(len(train)):
                total[:, rows] += of(network, train[rows], "objective").against(mean)
        return as_array(total)
    together = _TOGETHER if all(layer.outer for layer in first.layout.layers) else 1
    held = (together - 1) * first.layout.cells_per_row
    groups = [checkpoints[start : start + together] for start in range(0, len(checkpoints), together)]
    blocks = [
        (group, part, rows)
        for group in groups
        for part in first.parts(len(targets), held)
        for rows in first.parts(len(train), held + part.stop - part.start)
    ]
    for group, part, rows in track(blocks, _STAGE, seconds):
        if rows.start == 0:
            left = [of(network, targets[part], "loss").scaled(total.new_full((1,), rate)) for network, rate in group]
        mine, theirs = joined(left, [of(network, train[rows], "objective") for network, _ in group])
        total[part, rows] += mine.dots(theirs)
    return as_array(total)


def _in_eigenbasis(
    network: Network, targets: Batch, spectrum: Spectrum, damping: float, of_targets: Quantity, of_rows: Quantity
) -> Array:
    """EK-FAC for many targets. Linear layers stay factored, and are rotated on both sides."""
    train, total = network.train, empty(network, targets, None)
    metrics = list(split(1 / (spectrum.values + damping), spectrum.shapes))
    blocks = [
        (part, rows)
        for part in network.parts(len(targets))
        for rows in network.parts(len(train), part.stop - part.start)
    ]
    for part, rows in track(
        blocks, "Scoring the rows", network.pass_seconds(len(train)) + network.dot_seconds(total.numel(), False) / 2
    ):
        if rows.start == 0:
            left = [
                piece if isinstance(piece, Outer) else Full(piece.matrices * metric).rotated(*transposed(bases))
                for piece, metric, bases in zip(
                    spectrum.rotated(network.gradients(targets[part], of_targets)).pieces,
                    metrics,
                    spectrum.by_layer,
                    strict=True,
                )
            ]
        for mine, theirs, metric, bases in zip(
            left, network.gradients(train[rows], of_rows).pieces, metrics, spectrum.by_layer, strict=True
        ):
            if isinstance(mine, Outer) and isinstance(theirs, Outer):
                total[part, rows] += mine.weighted_dots(theirs.rotated(*bases), metric)
            else:
                total[part, rows] += theirs.against(mine.full())
    return as_array(total)


def empty(network: Network, targets: Batch, shares: Array | None) -> Tensor:
    return network.theta.new_zeros((len(targets) if shares is None else 1, len(network.train)))


def solved_dots(
    inverse: Inverse, targets: Batch, shares: Array | None, of_targets: Quantity, of_rows: Quantity
) -> Array:
    """Dot products through the inverse curvature."""
    network, copies = inverse.network, 2 if inverse.solver in ("exact", "ekfac") else 16
    if inverse.solver == "ekfac" and shares is None and len(targets) >= _MANY_TARGETS:
        return _in_eigenbasis(network, targets, inverse.spectrum, inverse.damping, of_targets, of_rows)
    total, train = empty(network, targets, shares), network.train
    pieces = network.parts(len(train))
    for part, vectors in network.target_vectors(targets, shares, copies, of_targets):
        solved = inverse.solve(vectors)
        seconds = network.pass_seconds(len(train)) * (len(total) - part.start) / len(solved) + network.dot_seconds(
            len(train) * (len(total) - part.start), False
        )
        for rows in track(pieces, "Scoring the rows", seconds):
            total[part, rows] = network.gradients(train[rows], of_rows).against(solved)
    return as_array(total)


Step = tuple[Array, RowGradients, Network, Tensor]
"""A batch's rows, their gradients at that step, the network to take targets' gradients at, and a weight for
each parameter."""


def step_sums(network: Network, targets: Batch | None, shares: Array | None, steps: Iterable[Step]) -> Array:
    """For each row, its products summed over the steps that used it. With no targets, each row is its own."""
    total = network.theta.new_zeros(len(network.train)) if targets is None else empty(network, targets, shares)
    for rows, gradients, judge, metric in steps:
        positions = network.tensor(rows)
        if targets is None:
            total[positions] += judge.gradients(network.train[rows], "loss").inner(gradients, metric)
        elif shares is None and metric.min() == metric.max():
            for part in network.parts(len(targets)):
                total[part, positions] += judge.gradients(targets[part], "loss").dots(gradients) * metric[0]
        else:
            for part, vectors in judge.target_vectors(targets, shares):
                total[part, positions] += gradients.against(vectors * metric)
    return as_array(total)


def as_array(values: Tensor) -> Array:
    return np.asarray(finite(values).cpu().double().numpy())
