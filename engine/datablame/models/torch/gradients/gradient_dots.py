"""Dot products of the targets' gradients with the training rows', streamed so that memory stays level.

With `shares`, the targets are averaged first, and one row of scores comes back.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from torch import Tensor

from datablame.data.rows import Rows
from datablame.models.capabilities.gradients import Quantity
from datablame.models.torch.layers.parameter_layout import State
from datablame.models.torch.network import EncodedRows, Network, as_array
from datablame.numerics.arrays import Array
from datablame.numerics.row_gradients import AtCheckpoints, RowGradients
from datablame.progress import in_stages, track
from datablame.remarks import Remark

Gradients = TypeVar("Gradients", RowGradients, AtCheckpoints)

_STAGE = "Comparing gradients"
_CHECKPOINTS_TOGETHER = 5
"""Of a dense network, whose first layer then multiplies its input once for them all."""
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


def _tracked(checkpoints: Sequence[Checkpoint], stage: str) -> Iterator[Checkpoint]:
    """Each takes a pass over the training rows."""
    first = checkpoints[0].network
    return track(checkpoints, stage, len(checkpoints) * first.pass_seconds(len(first.train)))


def _mean_target(checkpoints: Sequence[Checkpoint], targets: EncodedRows, shares: Array, *, unit: bool) -> Tensor:
    scores = checkpoints[0].network.zero_scores(1)
    for network, rate in _tracked(checkpoints, _STAGE):
        [(_, mean)] = network.target_vectors(targets, shares, unit=unit)
        for rows in network.slices(len(network.train)):
            scores[:, rows] += rate * network.gradients(network.train[rows], "objective", unit=unit).against(mean)
    return scores


def _each_target(checkpoints: Sequence[Checkpoint], targets: EncodedRows, *, unit: bool) -> Tensor:
    first = checkpoints[0].network
    scores = first.zero_scores(len(targets))
    together = _CHECKPOINTS_TOGETHER if all(layer.outer for layer in first.layout.layers) else 1
    groups = [checkpoints[start : start + together] for start in range(0, len(checkpoints), together)]

    def add_group(group: Sequence[Checkpoint]) -> None:
        def at_each(rows: EncodedRows, of: Quantity) -> list[RowGradients]:
            shared: dict[str, Tensor] = {}
            return [network.gradients(rows, of, unit=unit, shared=shared) for network, _ in group]

        def of_targets(part: slice) -> AtCheckpoints:
            with_rates = zip(at_each(targets[part], "loss"), group, strict=True)
            return AtCheckpoints([gradients.scaled(scores.new_full((1,), one.rate)) for gradients, one in with_rates])

        def of_train(rows: slice) -> AtCheckpoints:
            return AtCheckpoints(at_each(first.train[rows], "objective"))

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


def over_steps(network: Network, steps: Iterable[Step], target_rows: Rows | None, shares: Array | None) -> Array:
    """For each row, its products summed over the steps that used it. With no targets, each row is its own target."""
    targets = None if target_rows is None else network.encoded(target_rows)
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
            note = Remark.note("method", "No checkpoints were given, so this reads the final weights alone.")
            return cls([Checkpoint(network, 1.0)], [note])
        places = enumerate(states)
        return cls([Checkpoint(network.at(state, "user checkpoint", place), rate) for place, (state, rate) in places])

    def checkpoint_dots(self, targets: Rows, shares: Array | None, *, layers: str | None, normalise: bool) -> Array:
        """The gradients never leave their factored form."""
        checkpoints, encoded = self._only(layers), self.checkpoints[0].network.encoded(targets)
        if shares is None:
            return as_array(_each_target(checkpoints, encoded, unit=normalise))
        return as_array(_mean_target(checkpoints, encoded, shares, unit=normalise))

    def checkpoint_self_dots(self, *, layers: str | None) -> Array:
        scores = np.zeros(len(self.checkpoints[0].network.train))
        for network, rate in _tracked(self._only(layers), "Measuring gradients"):
            for rows in network.slices(len(scores)):
                as_target, as_row = network.self_gradients(network.train[rows])
                scores[rows] += rate * as_array(as_target.inner(as_row))
        return scores

    def _only(self, layers: str | None) -> list[Checkpoint]:
        return [Checkpoint(network.only(layers), rate) for network, rate in self.checkpoints]
