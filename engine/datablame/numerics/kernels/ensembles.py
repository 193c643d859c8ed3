"""Voting and stacking: the chain rule through the top, and then each member's own machine."""

from collections.abc import Sequence

import numpy as np

from datablame.numerics.arrays import Array
from datablame.numerics.kernels import machine
from datablame.numerics.kernels.machine import Fits, Machine


class EnsembleMachine:
    def __init__(self, fits: Fits, members: Sequence[Machine], slopes: Sequence[Array], *, has_logits: bool) -> None:
        """`slopes` has each member's derivative (outputs, outputs) of the top's outputs or logits in its own."""
        self.outputs, self._members, self._slopes, self._has_logits = fits.mean_outputs(), members, slopes, has_logits
        self.has_exact_self_effects = all(member.has_exact_self_effects for member in members)

    def wanted_change(self, rows: Array, labels: Array) -> Array:
        return machine.wanted_change(self.outputs[rows], labels)

    def effects(self, rows: Array, wanted: Array, joint: bool) -> Array:
        if self._has_logits:
            wanted = machine.through_softmax(self.outputs[rows], wanted)
        parts = zip(self._members, self._slopes, strict=True)
        return np.asarray(np.sum([member.effects(rows, wanted @ slope, joint) for member, slope in parts], axis=0))

    def self_effects(self, wanted: Array) -> Array:
        if self._has_logits:
            wanted = machine.through_softmax(self.outputs[: len(wanted)], wanted)
        parts = zip(self._members, self._slopes, strict=True)
        return np.asarray(np.sum([member.self_effects(wanted @ slope) for member, slope in parts], axis=0))
