"""A model of true classes and of how they are mislabelled, fitted to out-of-sample predictions.

The true class has the probability q = softmax(Σ_v a_v F_v + b), where F_v is predictor v's standardised output and
a_v ≥ 0. A row of class k is labelled j with the probability T_kj, the transition matrix. All of a, b and T maximise
the likelihood of the labels, Σ_i log (q_i T)_y, under weak priors that favour right labels and transitions that are
alike. Bayes' rule then gives each row's true class.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize
from threadpoolctl import threadpool_limits

from datablame.numerics.arrays import Array
from datablame.numerics.losses import softmax


@dataclass(frozen=True, eq=False)
class NoiseModel:
    coefficients: Array
    """(predictors,), for outputs that are not standardised."""
    intercepts: Array
    """(classes,)"""
    transitions: Array
    """(true classes, labels)"""

    def joint(self, predictions: Array, labels: Array) -> Array:
        """The probability of each true class together with the row's label, (rows, classes)."""
        logits = np.tensordot(self.coefficients, predictions, 1) + self.intercepts
        return np.asarray(np.maximum(softmax(logits), 1e-300) * self.transitions.T[labels])


def fit(predictions: Array, labels: Array) -> NoiseModel:
    """`predictions` are (predictors, rows, classes), and the last predictor is the one to start from."""
    means = predictions.mean(axis=1, keepdims=True)
    spreads = (predictions - means).std(axis=(1, 2), keepdims=True) + 0.01
    objective = _Objective((predictions - means) / spreads, labels)
    with threadpool_limits(1):  # The products are too small to share.
        # Overlapping classes and wrong labels can each explain the predictions, so the search starts near both.
        results = [
            optimize.minimize(
                objective.value_and_gradient,
                objective.start(sharpness),
                jac=True,
                method="L-BFGS-B",
                bounds=objective.bounds(),
                options={"maxiter": 300},
            )
            for sharpness in (1, 5)
        ]
    coefficients, intercepts, _, transitions = objective.unpack(min(results, key=lambda result: result.fun).x)
    coefficients = coefficients / spreads.ravel()
    return NoiseModel(coefficients, intercepts - coefficients @ means[:, 0], transitions)


class _Objective:
    """The negative log posterior. Its parameters are a, b, the log odds of any transition, and each one's offset."""

    def __init__(self, predictions: Array, labels: Array) -> None:
        self._predictions, self._labels = predictions, labels
        self._predictor_count, row_count, self._class_count = predictions.shape
        identity = np.eye(self._class_count)
        self._off_diagonal = 1 - identity
        self._one_hot = identity[labels]
        self._prior_counts = 2 * identity + self._off_diagonal * 0.5 / (self._class_count - 1)
        self._prior_intercepts = np.log((self._one_hot.sum(axis=0) + 0.5) / row_count)

    def start(self, sharpness: float) -> Array:
        coefficients = sharpness * np.append(np.full(self._predictor_count - 1, 0.1), 1.0)
        log_odds = np.log(0.2 / (self._class_count - 1))
        return np.concatenate([coefficients, self._prior_intercepts, [log_odds], np.zeros(self._class_count**2)])

    def bounds(self) -> optimize.Bounds:
        sizes = [self._predictor_count, self._class_count, 1, self._class_count**2]
        return optimize.Bounds(np.repeat([0, -np.inf, -12, -10], sizes), np.repeat([np.inf, np.inf, 0, 10], sizes))

    def unpack(self, parameters: Array) -> tuple[Array, Array, Array, Array]:
        """The coefficients, the intercepts, the transitions' offsets, and the transition matrix."""
        ends = np.cumsum([self._predictor_count, self._class_count, 1])
        coefficients, intercepts, log_odds, offsets = np.split(parameters, ends)
        offsets = offsets.reshape(self._class_count, self._class_count)
        return coefficients, intercepts, offsets, softmax((log_odds + offsets) * self._off_diagonal)

    def value_and_gradient(self, parameters: Array) -> tuple[float, Array]:
        coefficients, intercepts, offsets, transitions = self.unpack(parameters)
        true_class = softmax(np.tensordot(coefficients, self._predictions, 1) + intercepts)
        joint = true_class * transitions.T[self._labels]
        likelihood = joint.sum(axis=1, keepdims=True)
        intercept_shifts = intercepts - self._prior_intercepts
        penalty = (
            0.05 * coefficients @ coefficients + (np.square(intercept_shifts).sum() + np.square(offsets).sum()) / 2
        )
        value = penalty - np.log(likelihood).sum() - (self._prior_counts * np.log(transitions)).sum()

        posterior = joint / likelihood
        logit_gradient = true_class - posterior
        counts = posterior.T @ self._one_hot + self._prior_counts
        transition_gradient = (transitions * counts.sum(axis=1, keepdims=True) - counts) * self._off_diagonal
        gradient = [
            np.tensordot(self._predictions, logit_gradient, 2) + 0.1 * coefficients,
            logit_gradient.sum(axis=0) + intercept_shifts,
            [transition_gradient.sum()],
            (transition_gradient + offsets).ravel(),
        ]
        return value, np.concatenate(gradient)
