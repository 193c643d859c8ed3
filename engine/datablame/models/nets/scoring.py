"""Dot products of the targets' gradients with the training rows', streamed so that memory stays level.

With `shares`, the targets are averaged first, and one row of scores comes back.
"""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from datablame.models.nets.network import Batch, Network, Quantity
from datablame.numerics.arrays import Array
from datablame.numerics.row_gradients import RowGradients
from datablame.progress import track

Gradients = Callable[[Batch], RowGradients]


def dots(
    network: Network,
    targets: Batch,
    shares: Array | None,
    of_targets: Gradients,
    of_rows: Gradients,
    total: Tensor,
    factor: float = 1.0,
) -> None:
    """Add the plain dot products, times `factor`, to `total`. They never leave their factored form."""
    train = network.train
    if shares is not None:
        mean = sum(
            (of_targets(targets[part]).summed(network.tensor(shares[part])) for part in network.parts(len(targets))),
            torch.zeros_like(network.theta),
        )
        for rows in network.parts(len(train)):
            total[:, rows].add_(of_rows(train[rows]).against(mean[None]), alpha=factor)
        return
    for part in network.parts(len(targets)):
        left = of_targets(targets[part])
        for rows in network.parts(len(train), part.stop - part.start):
            total[part, rows].add_(left.dots(of_rows(train[rows])), alpha=factor)


def empty(network: Network, targets: Batch, shares: Array | None) -> Tensor:
    return network.theta.new_zeros((len(targets) if shares is None else 1, len(network.train)))


def solved_dots(
    network: Network,
    targets: Batch,
    shares: Array | None,
    solve: Callable[[Tensor], Tensor],
    of_rows: Gradients,
    copies: int,
    of_targets: Quantity = "loss",
) -> Array:
    """Each target's gradient goes through `solve` first, which holds about `copies` of it at a time."""
    total, train = empty(network, targets, shares), network.train
    pieces = network.parts(len(train))
    for part, vectors in network.target_vectors(targets, shares, copies, of_targets):
        solved = solve(vectors)
        seconds = network.pass_seconds(len(train)) * (len(total) - part.start) / len(solved) + network.dot_seconds(
            len(train) * (len(total) - part.start), False
        )
        for rows in track(pieces, "Scoring the rows", seconds):
            total[part, rows] = of_rows(train[rows]).against(solved)
    return as_array(total)


Step = tuple[Array, RowGradients, Network, Tensor]
"""A batch's rows, their gradients at that step, the network to take targets' gradients at, and a weight for
each parameter."""


def step_sums(network: Network, targets: Batch | None, shares: Array | None, steps: Iterable[Step]) -> Array:
    """For each row, its products summed over the steps that used it. With no targets, each row is its own."""
    total = network.theta.new_zeros(len(network.train)) if targets is None else empty(network, targets, shares)
    for rows, gradients, judge, metric in steps:
        places = network.tensor(rows)
        if targets is None:
            total[places] += judge.gradients(network.train[rows], "loss").inner(gradients, metric)
        elif shares is None and metric.min() == metric.max():
            for part in network.parts(len(targets)):
                total[part, places] += judge.gradients(targets[part], "loss").dots(gradients) * metric[0]
        else:
            for part, vectors in judge.target_vectors(targets, shares):
                total[part, places] += gradients.against(vectors * metric)
    return as_array(total)


def as_array(values: Tensor) -> Array:
    return np.asarray(values.cpu().double().numpy())
