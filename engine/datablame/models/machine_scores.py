"""Turning a kernel machine's effects on its outputs into scores for the targets' loss."""

from dataclasses import dataclass

import numpy as np

from datablame.models.pipeline.parts import LabelTransform, quietly
from datablame.numerics.arrays import Array
from datablame.numerics.kernels.machine import Machine


@dataclass(frozen=True)
class LabelColumns:
    """Labels in the form of a head's outputs."""

    class_count: int
    transform: LabelTransform | None

    def of(self, labels: Array) -> Array:
        if self.class_count:
            return np.asarray(labels[:, None] == np.arange(self.class_count), float)
        return np.asarray(labels if self.transform is None else self.transform.forward(labels))[:, None]

    def loss_scale(self, labels: Array, residuals: Array) -> Array:
        """The slope of the squared error in the label's units, over its slope in the transformed ones."""
        assert self.transform is not None
        outputs = self.transform.forward(labels) - residuals
        step = 1e-5 * (1 + np.abs(outputs))
        slopes = (self.transform.inverse(outputs + step) - self.transform.inverse(outputs - step)) / (2 * step)
        secants = np.divide(labels - self.transform.inverse(outputs), residuals, slopes.copy(), where=residuals != 0)
        return np.asarray(slopes * secants)


@dataclass(frozen=True, eq=False)
class MachineScores:
    machine: Machine
    columns: LabelColumns
    train_labels: Array
    first_target: int
    """Where the targets start among the machine's rows."""

    @property
    def has_exact_self_influence(self) -> bool:
        return self.machine.has_exact_self_effects

    def pairwise(self, positions: Array, labels: Array, shares: Array | None) -> Array:
        rows = self.first_target + positions
        with quietly():
            wanted = self._wanted_change(rows, labels)
            if shares is None:
                return self.machine.effects(rows, wanted, joint=False)
            return self.machine.effects(rows, wanted * shares[:, None], joint=True)

    def self_influence(self) -> Array:
        with quietly():
            return self.machine.self_effects(self._wanted_change(np.arange(len(self.train_labels)), self.train_labels))

    def _wanted_change(self, rows: Array, labels: Array) -> Array:
        wanted = self.machine.wanted_change(rows, self.columns.of(labels))
        if self.columns.transform is None:
            return wanted
        return np.asarray(wanted * self.columns.loss_scale(labels, residuals=wanted[:, 0] / 2)[:, None])
