"""Dot products of the targets' gradients with the training rows', streamed so that memory stays level.

With `shares`, the targets are averaged first, and one row of scores comes back.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from datablame.models.gradients import Quantity
from datablame.models.torch.encoding import EncodedRows
from datablame.models.torch.network import Network, as_array
from datablame.numerics.arrays import Array
from datablame.numerics.row_gradients import RowGradients, joined
from datablame.progress import track

_STAGE = "Comparing gradients"
_CHECKPOINTS_TOGETHER = 5


class Checkpoint(NamedTuple):
    network: Network
    rate: float


class Step(NamedTuple):
    """One step of training."""

    positions: Array
    """Of the training rows in its batch."""
    gradients: RowGradients
    """Of those rows, at that step."""
    target_network: Network
    """At the weights where the targets' gradients are taken."""
    metric: Tensor
    """A weight for each parameter."""


def over_checkpoints(
    checkpoints: Sequence[Checkpoint], targets: EncodedRows, shares: Array | None, normalise: bool
) -> Array:
    """Plain dot products, summed over the checkpoints at their rates. They never leave their factored form."""
    first = checkpoints[0].network
    pairs = len(first.train) * (len(targets) if shares is None else 1)
    seconds = len(checkpoints) * (first.pass_seconds(len(first.train)) + first.dot_seconds(pairs, factored=True))
    if shares is None:
        return as_array(_each_target(checkpoints, targets, normalise=normalise, seconds=seconds))
    return as_array(_mean_target(checkpoints, targets, shares, normalise=normalise, seconds=seconds))


def _gradients(network: Network, rows: EncodedRows, of: Quantity, *, normalise: bool) -> RowGradients:
    gradients = network.gradients(rows, of)
    return gradients.unit() if normalise else gradients


def _mean_target(
    checkpoints: Sequence[Checkpoint], targets: EncodedRows, shares: Array, *, normalise: bool, seconds: float
) -> Tensor:
    scores = checkpoints[0].network.zero_scores(1)
    for network, rate in track(checkpoints, _STAGE, seconds):
        mean = torch.zeros_like(network.theta)
        for part in network.slices(len(targets)):
            mean += _gradients(network, targets[part], "loss", normalise=normalise).summed(network.tensor(shares[part]))
        scaled_mean = mean[None] * rate
        for rows in network.slices(len(network.train)):
            scores[:, rows] += _gradients(network, network.train[rows], "objective", normalise=normalise).against(
                scaled_mean
            )
    return scores


def _each_target(checkpoints: Sequence[Checkpoint], targets: EncodedRows, *, normalise: bool, seconds: float) -> Tensor:
    first = checkpoints[0].network
    scores = first.zero_scores(len(targets))
    together = _CHECKPOINTS_TOGETHER if all(layer.outer for layer in first.layout.layers) else 1
    extra_cells = (together - 1) * first.layout.cells_per_row
    groups = [checkpoints[start : start + together] for start in range(0, len(checkpoints), together)]
    blocks = [
        (group, part, rows)
        for group in groups
        for part in first.slices(len(targets), extra_cells)
        for rows in first.slices(len(first.train), extra_cells + part.stop - part.start)
    ]
    for group, part, rows in track(blocks, _STAGE, seconds):
        if rows.start == 0:
            target_gradients = [
                _gradients(network, targets[part], "loss", normalise=normalise).scaled(scores.new_full((1,), rate))
                for network, rate in group
            ]
        train_gradients = [
            _gradients(network, first.train[rows], "objective", normalise=normalise) for network, _ in group
        ]
        left, right = joined(target_gradients, train_gradients)
        scores[part, rows] += left.dots(right)
    return scores


def self_over_checkpoints(checkpoints: Sequence[Checkpoint], seconds: float) -> Array:
    """Each training row's dot product with itself, summed over the checkpoints at their rates."""
    scores = np.zeros(len(checkpoints[0].network.train))
    for network, rate in track(checkpoints, "Measuring gradients", seconds):
        for rows in network.slices(len(scores)):
            as_target, as_row = network.self_gradients(network.train[rows])
            scores[rows] += rate * as_array(as_target.inner(as_row))
    return scores


def over_steps(network: Network, steps: Iterable[Step], targets: EncodedRows | None, shares: Array | None) -> Array:
    """For each row, its products summed over the steps that used it. With no targets, each row is its own target."""
    scores = network.zero_scores(len(targets) if targets is not None and shares is None else 1)
    for rows, gradients, target_network, metric in steps:
        positions = network.tensor(rows)
        if targets is None:
            scores[0, positions] += target_network.gradients(network.train[rows], "loss").inner(gradients, metric)
        elif shares is None and metric.min() == metric.max():
            for part in network.slices(len(targets)):
                scores[part, positions] += target_network.gradients(targets[part], "loss").dots(gradients) * metric[0]
        else:
            for part, vectors in target_network.target_vectors(targets, shares):
                scores[part, positions] += gradients.against(vectors * metric)
    return as_array(scores[0] if targets is None else scores)
