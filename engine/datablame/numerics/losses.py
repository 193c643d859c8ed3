"""Losses of a linear model's outputs, with their first two derivatives.

Outputs `z` have shape (..., C) and labels `y` broadcast against (...). Values come back as (...),
and gradients and the diagonals of curvatures as (..., C). Only the softmax has curvature off the diagonal.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from datablame.numerics.arrays import Array

SMALLEST_PROBABILITY = 1e-6
"""Models fitted on subsets are evaluated with no probability below this, so that one fit cannot swamp a score."""


class TargetLoss(Protocol):
    """A loss that targets are evaluated by."""

    def value(self, z: Array, y: Array) -> Array: ...
    def gradient(self, z: Array, y: Array) -> Array: ...


class Loss(TargetLoss, Protocol):
    """A loss that can also be trained on."""

    def curvature_diagonal(self, z: Array, y: Array) -> Array: ...


@dataclass(frozen=True)
class SquaredError:
    def value(self, z: Array, y: Array) -> Array:
        return np.asarray(np.square(z[..., 0] - y))

    def gradient(self, z: Array, y: Array) -> Array:
        return np.asarray(2 * (z - y[..., None]))

    def curvature_diagonal(self, z: Array, y: Array) -> Array:
        return np.full(z.shape, 2.0)


@dataclass(frozen=True)
class Softmax:
    def value(self, z: Array, y: Array) -> Array:
        shifted = z - z.max(axis=-1, keepdims=True)
        chosen = np.take_along_axis(shifted, np.broadcast_to(y, z.shape[:-1])[..., None], axis=-1)
        return np.asarray(np.log(np.exp(shifted, out=shifted).sum(axis=-1)) - chosen[..., 0])

    def gradient(self, z: Array, y: Array) -> Array:
        return np.asarray(softmax(z) - (y[..., None] == np.arange(z.shape[-1])))

    def curvature_diagonal(self, z: Array, y: Array) -> Array:
        p = softmax(z)
        return np.asarray(p * (1 - p))


@dataclass(frozen=True)
class Margin:
    """A loss of the margin m = ±z: one output for two classes, or one against the rest for each class."""

    function: Callable[[Array], Array]
    derivative: Callable[[Array], Array]
    second_derivative: Callable[[Array], Array]
    has_corner: bool = False
    """Whether it bends so sharply that a quadratic is a poor guide to it."""

    def value(self, z: Array, y: Array) -> Array:
        losses = self.function(_signs(z, y) * z)
        return losses[..., 0] if z.shape[-1] == 1 else np.asarray(losses.sum(axis=-1))

    def gradient(self, z: Array, y: Array) -> Array:
        signs = _signs(z, y)
        return np.asarray(signs * self.derivative(signs * z))

    def curvature_diagonal(self, z: Array, y: Array) -> Array:
        return self.second_derivative(_signs(z, y) * z)


def _logistic_loss(margin: Array) -> Array:
    # In place, and without logaddexp, which is several times slower than exp and log1p together.
    losses = np.abs(margin)
    np.log1p(np.exp(np.negative(losses, out=losses), out=losses), out=losses)
    losses -= np.minimum(margin, 0)
    return np.asarray(losses)


def _logistic_derivative(margin: Array) -> Array:
    exponentials = np.minimum(margin, 700)
    np.exp(exponentials, out=exponentials)
    exponentials += 1
    return np.asarray(np.divide(-1, exponentials, out=exponentials))


def _logistic_second_derivative(margin: Array) -> Array:
    small = np.exp(-np.abs(margin))
    return np.asarray(small / np.square(1 + small))


def rounded_hinge(width: float, height: float = 1.0) -> Margin:
    """The hinge with its corner replaced by a parabola over 1 − width < m < 1."""
    return Margin(
        lambda m: height * np.where(m < 1 - width, 1 - m - width / 2, np.maximum(1 - m, 0) ** 2 / (2 * width)),
        lambda m: -height * np.clip((1 - m) / width, 0, 1),
        lambda m: height * ((m > 1 - width) & (m < 1)) / width,
        has_corner=width < 1,
    )


LOGISTIC = Margin(_logistic_loss, _logistic_derivative, _logistic_second_derivative)
HINGE = Margin(lambda m: np.maximum(1 - m, 0), lambda m: -1.0 * (m < 1), np.zeros_like)
SQUARED_HINGE = Margin(
    lambda m: np.maximum(1 - m, 0) ** 2, lambda m: -2 * np.maximum(1 - m, 0), lambda m: 2.0 * (m < 1)
)
SQUARED_MARGIN = Margin(lambda m: (1 - m) ** 2, lambda m: 2 * (m - 1), lambda m: np.full_like(m, 2.0))
MODIFIED_HUBER = rounded_hinge(width=2, height=4)
ROUNDED_HINGE = rounded_hinge(width=1e-3)


@dataclass(frozen=True)
class Deviance:
    """Tweedie deviance with a log link. Power 1 is Poisson and power 2 is gamma."""

    power: float

    def value(self, z: Array, y: Array) -> Array:
        p, log_mean = self.power, z[..., 0]
        log_y = np.log(np.where(y > 0, y, 1))
        if p == 1:
            half = y * (log_y - log_mean) - y + np.exp(log_mean)
        elif p == 2:
            half = log_mean - log_y + y * np.exp(-log_mean) - 1
        else:
            y_power = y**2 if p == 0 else np.maximum(y, 0) ** (2 - p)
            half = (
                y_power / ((1 - p) * (2 - p))
                - y * np.exp((1 - p) * log_mean) / (1 - p)
                + np.exp((2 - p) * log_mean) / (2 - p)
            )
        return np.asarray(2 * half)

    def gradient(self, z: Array, y: Array) -> Array:
        return np.asarray(2 * np.exp((1 - self.power) * z) * (np.exp(z) - y[..., None]))

    def curvature_diagonal(self, z: Array, y: Array) -> Array:
        p = self.power
        return np.asarray(2 * np.exp((1 - p) * z) * ((2 - p) * np.exp(z) - (1 - p) * y[..., None]))


@dataclass(frozen=True)
class Composed:
    """A target loss known only by its value, such as squared error behind a user's inverse transform."""

    function: Callable[[Array, Array], Array]

    def value(self, z: Array, y: Array) -> Array:
        return self.function(z, y)

    def gradient(self, z: Array, y: Array) -> Array:
        step = 1e-6 * max(float(np.abs(z).max()), 1e-6)
        moves = step * np.eye(z.shape[-1])
        return np.stack(
            [(self.function(z + move, y) - self.function(z - move, y)) / (2 * step) for move in moves], axis=-1
        )


def curvature(loss: Loss, z: Array, y: Array) -> Array:
    """The whole second derivative, (..., C, C)."""
    if not isinstance(loss, Softmax):
        return _diagonal(loss.curvature_diagonal(z, y))
    p = softmax(z)
    return np.asarray(_diagonal(p) - p[..., :, None] * p[..., None, :])


def value_and_derivatives(loss: Loss, z: Array, y: Array) -> tuple[Array, Array, Array]:
    """The value, the gradient and the whole curvature. The logistic loss has one exponential serve all three.

    Its value is then only as exact as its margin, which is enough to compare the steps of a solver.
    """
    if loss is not LOGISTIC:
        return loss.value(z, y), loss.gradient(z, y), curvature(loss, z, y)
    signs, limit = _signs(z, y).astype(z.dtype), np.log(np.finfo(z.dtype).max) / 3
    margins = signs * z
    exponentials = np.clip(margins.clip(-np.inf, limit, out=margins), -limit, limit)
    np.exp(exponentials, out=exponentials)
    totals = exponentials + 1
    losses = np.subtract(np.log(totals), margins, out=margins)
    slopes = np.divide(-signs, totals, out=totals)
    exponentials *= slopes
    exponentials *= slopes
    return losses[..., 0] if z.shape[-1] == 1 else losses.sum(axis=-1), slopes, _diagonal(exponentials)


def one_vs_rest_log_loss(z: Array, y: Array) -> Array:
    """Log loss of one sigmoid for each class, scaled to add up to one."""
    return Softmax().value(-_logistic_loss(z), y)


def log_loss(probabilities: Array, y: Array) -> Array:
    """Each row's log loss. A probability stays above the machine epsilon of its type, as in scikit-learn."""
    chosen = np.maximum(probabilities[np.arange(len(y)), y], np.finfo(probabilities.dtype).eps)
    return np.asarray(-np.log(chosen, dtype=np.float64))


def softmax(z: Array) -> Array:
    exponentials = np.exp(z - z.max(axis=-1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=-1, keepdims=True))


def _signs(z: Array, y: Array) -> Array:
    """+1 for the output of the row's class, and −1 for any other. A single output is that of class 1."""
    class_of_output = 1 if z.shape[-1] == 1 else np.arange(z.shape[-1])
    return np.where(y[..., None] == class_of_output, 1.0, -1.0)


def _diagonal(values: Array) -> Array:
    if values.shape[-1] == 1:
        return values[..., None]
    return np.asarray(values[..., None] * np.eye(values.shape[-1], dtype=values.dtype))
