"""Dot products of the targets' gradients with the training rows', streamed so that memory stays level.

With `shares`, the targets are averaged first, and one row of scores comes back.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from datablame.data.rows import Rows
from datablame.models.capabilities.gradients import Quantity
from datablame.models.torch.encoding import EncodedRows
from datablame.models.torch.layers.parameter_layout import State
from datablame.models.torch.network import Network, as_array
from datablame.numerics.arrays import Array
from datablame.numerics.row_gradients import AtCheckpoints, RowGradients
from datablame.progress import in_stages, track
from datablame.remarks import Remark

Gradients = TypeVar("Gradients", RowGradients, AtCheckpoints)

_STAGE = "Comparing gradients"
_CHECKPOINTS_TOGETHER = 5
_HELD_SHARE = 4
"""A batch of targets may take this many times the usual memory, as it is part of what is held anyway."""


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
    if shares is None:
        return as_array(_each_target(checkpoints, targets, normalise=normalise))
    return as_array(_mean_target(checkpoints, targets, shares, normalise=normalise))


def _tracked(checkpoints: Sequence[Checkpoint], stage: str) -> Iterator[Checkpoint]:
    """Each takes a pass over the training rows."""
    first = checkpoints[0].network
    return track(checkpoints, stage, len(checkpoints) * first.pass_seconds(len(first.train)))


def _gradients(network: Network, rows: EncodedRows, of: Quantity, *, normalise: bool) -> RowGradients:
    gradients = network.gradients(rows, of)
    return gradients.unit() if normalise else gradients


def _mean_target(checkpoints: Sequence[Checkpoint], targets: EncodedRows, shares: Array, *, normalise: bool) -> Tensor:
    scores = checkpoints[0].network.zero_scores(1)
    for network, rate in _tracked(checkpoints, _STAGE):
        mean = torch.zeros_like(network.theta)
        for part in network.slices(len(targets)):
            mean += _gradients(network, targets[part], "loss", normalise=normalise).summed(network.tensor(shares[part]))
        scaled_mean = mean[None] * rate
        for rows in network.slices(len(network.train)):
            scores[:, rows] += _gradients(network, network.train[rows], "objective", normalise=normalise).against(
                scaled_mean
            )
    return scores


def _each_target(checkpoints: Sequence[Checkpoint], targets: EncodedRows, *, normalise: bool) -> Tensor:
    first = checkpoints[0].network
    scores = first.zero_scores(len(targets))
    together = _CHECKPOINTS_TOGETHER if all(layer.outer for layer in first.layout.layers) else 1
    groups = [checkpoints[start : start + together] for start in range(0, len(checkpoints), together)]

    def add_group(group: Sequence[Checkpoint]) -> None:
        def of_targets(part: slice) -> AtCheckpoints:
            return AtCheckpoints(
                [
                    _gradients(network, targets[part], "loss", normalise=normalise).scaled(scores.new_full((1,), rate))
                    for network, rate in group
                ]
            )

        def of_train(rows: slice) -> AtCheckpoints:
            return AtCheckpoints(
                [_gradients(network, first.train[rows], "objective", normalise=normalise) for network, _ in group]
            )

        cells = len(group) * first.layout.cells_per_row
        add_all_pairs(scores, first, of_targets, of_train, cells=(cells, cells))

    for _ in in_stages(add_group, groups, _STAGE):
        pass
    return scores


def add_all_pairs(
    scores: Tensor,
    network: Network,
    of_targets: Callable[[slice], Gradients],
    of_train: Callable[[slice], Gradients],
    *,
    cells: tuple[int, int],
) -> None:
    """Add each target's dot product with each training row. `cells` is the size of one of either.

    As many targets as possible are held at once, since each group of them costs a pass over the training rows.
    """
    target_cells, train_cells = cells
    groups = network.held_slices(len(scores), target_cells)
    train_slices = network.slices(len(network.train), train_cells)
    held: list[tuple[slice, Gradients]] = []
    for group, rows in track([(group, rows) for group in groups for rows in train_slices], _STAGE):
        if rows.start == 0:
            held.clear()
            for within in network.slices(group.stop - group.start, target_cells // _HELD_SHARE):
                part = slice(group.start + within.start, group.start + within.stop)
                held.append((part, of_targets(part)))
        train_gradients = of_train(rows)
        for part, target_gradients in held:
            target_gradients.add_dots(train_gradients, scores[part, rows])


def self_over_checkpoints(checkpoints: Sequence[Checkpoint]) -> Array:
    """Each training row's dot product with itself, summed over the checkpoints at their rates."""
    scores = np.zeros(len(checkpoints[0].network.train))
    for network, rate in _tracked(checkpoints, "Measuring gradients"):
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
                dots = scores.new_zeros((part.stop - part.start, len(positions)))
                target_network.gradients(targets[part], "loss").add_dots(gradients, dots)
                scores[part, positions] += dots * metric[0]
        else:
            for part, vectors in target_network.target_vectors(targets, shares):
                scores[part, positions] += gradients.against(vectors * metric)
    return as_array(scores[0] if targets is None else scores)


@dataclass(frozen=True, eq=False)
class NetworkCheckpoints:
    checkpoints: Sequence[Checkpoint]
    notes: Sequence[Remark] = ()

    @classmethod
    def of_user(cls, network: Network, states: Sequence[tuple[State, float]]) -> "NetworkCheckpoints":
        """Weights with their learning rates. Without any, the network's own weights are the one checkpoint."""
        if not states:
            return cls(
                [Checkpoint(network, 1.0)],
                [Remark.note("method", "No checkpoints were given, so this reads the final weights alone.")],
            )
        return cls(
            [
                Checkpoint(network.at(state, "user checkpoint", place), rate)
                for place, (state, rate) in enumerate(states)
            ]
        )

    def checkpoint_dots(self, targets: Rows, shares: Array | None, *, layers: str | None, normalise: bool) -> Array:
        encoded = self.checkpoints[0].network.encoded(targets)
        return over_checkpoints(self._only(layers), encoded, shares, normalise=normalise)

    def checkpoint_self_dots(self, *, layers: str | None) -> Array:
        return self_over_checkpoints(self._only(layers))

    def _only(self, layers: str | None) -> list[Checkpoint]:
        return [Checkpoint(network.only(layers), rate) for network, rate in self.checkpoints]
