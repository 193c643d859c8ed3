"""What a kernel machine answers, and what it is built from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import linalg

from datablame.numerics.arrays import Array
from datablame.numerics.sampling import held_out_mean

TINY_PROBABILITY = 1e-30
"""A floor that keeps a logarithm or a quotient finite, even in single precision."""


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
        outputs = [one[: len(self.labels)].astype(np.float64) for one in self.outputs]
        return outputs[0] if self.kept is None else held_out_mean(outputs, self.kept)


class Machine(ABC):
    outputs: Array
    """(all rows, outputs)."""
    least_probability = 0.05
    """A model that averages labels can give a class no chance at all, where the log loss has no useful slope."""

    def wanted_change(self, rows: Array, labels: Array) -> Array:
        """Minus the gradient of these rows' log loss in their probabilities, or of the squared error in the number."""
        outputs = self._outputs_of(rows)
        if labels.shape[1] > 1:
            return np.asarray(labels / np.maximum(outputs, self.least_probability))
        return np.asarray(2 * (labels - outputs))

    @abstractmethod
    def effects(self, rows: Array, wanted: Array, joint: bool) -> Array:
        """How far each training row moves these rows' outputs along `wanted`: (rows, training rows), or their sum."""

    @abstractmethod
    def self_effects(self, wanted: Array) -> Array:
        """How far each training row moves its own outputs along `wanted`: (training rows,)."""

    def _outputs_of(self, rows: Array) -> Array:
        return np.asarray(self.outputs[rows])


def through_softmax(probabilities: Array, wanted: Array) -> Array:
    """From a direction in the probabilities to one in the logits. For the log loss that gives y − p."""
    scaled = np.maximum(probabilities, TINY_PROBABILITY) * wanted
    return np.asarray(scaled - probabilities * scaled.sum(axis=1, keepdims=True))


# The weight that a kernel ridge fit gives each training row in a prediction: k* (μI + W K)⁻¹.


class Smoother(Protocol):
    def weights(self, rows: Array, mix: Array | None = None) -> Array:
        """(rows, training rows). With `mix` (m, rows), those m combinations of them, at the cost of m rows."""

    def self_weights(self) -> Array:
        """Each training row's weight in its own prediction."""


class FeatureSmoother:
    """For K = Φ Φᵀ with a few hundred dense features. One Cholesky factor serves every target."""

    def __init__(self, features: Array, curvatures: Array, damping: float) -> None:
        self._features, self._train = features, features[: len(curvatures)]
        gram = self._train.T @ (self._train * curvatures[:, None])
        self._factor = linalg.cho_factor(gram + damping * np.eye(len(gram)))

    def weights(self, rows: Array, mix: Array | None = None) -> Array:
        features = self._features[rows] if mix is None else mix @ self._features[rows]
        return np.asarray(linalg.cho_solve(self._factor, features.T).T @ self._train.T)

    def self_weights(self) -> Array:
        return np.asarray(np.einsum("if,fi->i", self._train, linalg.cho_solve(self._factor, self._train.T)))


class EnsembleMachine(Machine):
    """Voting and stacking: the chain rule through the top, and then each member's own machine."""

    def __init__(self, fits: Fits, members: Sequence[Machine], slopes: Sequence[Array], *, has_logits: bool) -> None:
        """`slopes` has each member's derivative (outputs, outputs) of the top's outputs or logits in its own."""
        self.outputs, self._members, self._slopes, self._has_logits = fits.mean_outputs(), members, slopes, has_logits

    def effects(self, rows: Array, wanted: Array, joint: bool) -> Array:
        if self._has_logits:
            wanted = through_softmax(self.outputs[rows], wanted)
        parts = zip(self._members, self._slopes, strict=True)
        return np.asarray(np.sum([member.effects(rows, wanted @ slope, joint) for member, slope in parts], axis=0))

    def self_effects(self, wanted: Array) -> Array:
        if self._has_logits:
            wanted = through_softmax(self.outputs[: len(wanted)], wanted)
        parts = zip(self._members, self._slopes, strict=True)
        return np.asarray(np.sum([member.self_effects(wanted @ slope) for member, slope in parts], axis=0))
