"""What a kernel machine answers, and what it is built from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from datablame.numerics.arrays import Array

TINY_PROBABILITY = 1e-30
"""A floor that keeps a logarithm or a quotient finite, even in single precision."""
_LEAST_PROBABILITY = 0.05
"""A model that averages labels can give a class no chance at all, where the log loss has no useful slope."""


@dataclass(frozen=True, eq=False)
class Fits:
    """The training labels, and the outputs of one fitted model or of several that each saw some of the rows."""

    labels: Array
    """(training rows, outputs): one-hot classes, or one column of numbers."""
    weights: Array
    outputs: Sequence[Array]
    """Each model's, (all rows, outputs): probabilities, margins or numbers."""
    kept: Array | None = None
    """(models, training rows), or None for one model that saw them all."""

    @property
    def has_classes(self) -> bool:
        return bool(self.labels.shape[1] > 1)

    def mean_outputs(self) -> Array:
        return np.asarray(np.mean(self.outputs, axis=0, dtype=np.float64))

    def held_out_outputs(self) -> Array:
        """For each training row, the mean over the models that did not see it, if there are any."""
        outputs = np.stack([one[: len(self.labels)] for one in self.outputs]).astype(np.float64)
        if self.kept is None:
            return np.asarray(outputs[0])
        counted = ~self.kept | self.kept.all(axis=0)
        return np.asarray(np.einsum("mi,mic->ic", counted / counted.sum(axis=0), outputs))


class Machine(Protocol):
    has_exact_self_effects: bool

    def wanted_change(self, rows: Array, labels: Array) -> Array:
        """Minus the gradient of these rows' loss in their outputs: (rows, outputs)."""

    def effects(self, rows: Array, wanted: Array, joint: bool) -> Array:
        """How far each training row moves these rows' outputs along `wanted`: (rows, training rows), or their sum."""

    def self_effects(self, wanted: Array) -> Array:
        """How far each training row moves its own outputs along `wanted`: (training rows,)."""


def wanted_change(outputs: Array, labels: Array, least_probability: float = _LEAST_PROBABILITY) -> Array:
    """Minus the gradient of the log loss in the probabilities, or of the squared error in the number."""
    if labels.shape[1] > 1:
        return np.asarray(labels / np.maximum(outputs, least_probability))
    return np.asarray(2 * (labels - outputs))


def through_softmax(probabilities: Array, wanted: Array) -> Array:
    """From a direction in the probabilities to one in the logits. For the log loss that gives y − p."""
    scaled = np.maximum(probabilities, TINY_PROBABILITY) * wanted
    return np.asarray(scaled - probabilities * scaled.sum(axis=1, keepdims=True))
