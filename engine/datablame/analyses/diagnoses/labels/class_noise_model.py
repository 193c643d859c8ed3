"""A model of true classes and of how they are mislabelled, fitted to out-of-sample predictions.

The true class has the probability q = softmax(Σ_v a_v F_v + b), where F_v is predictor v's standardised output and
a_v ≥ 0. A row of class k is labelled j rather than k with the odds T_kj · exp(g z). Here z is the row's isolation, the
log of its distance from its neighbours, and g ≥ 0 says how much more often unusual rows are mislabelled. All of a, b,
T and g maximise the likelihood of the labels, and Bayes' rule then gives each row's true class.

Where classes overlap, the likelihood says little about T and g, and weak priors decide: most labels are right, a
mistake goes to a common class more often than to a rare one, and its odds grow in step with the row's distance.

Arrays of (rows, classes) lie in memory class by class, which makes sums over a few classes several times as quick.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from datablame.numerics.arrays import Array
from datablame.numerics.losses import softmax
from datablame.numerics.threads import on_all_cores

_COEFFICIENT_PRECISION = 0.1
_OFFSET_PRECISION = 1.0
_SLOPE_MEAN = 1.0
_SLOPE_PRECISION = 4.0


@dataclass(frozen=True, eq=False)
class NoiseModel:
    coefficients: Array
    """a: (predictors,)"""
    intercepts: Array
    """b: (classes,)"""
    transition_odds: Array
    """T: (true classes, labels), with 0 on the diagonal."""
    isolation_slope: float
    """g"""

    def true_class(self, predictions: Array) -> Array:
        """q: (rows, classes), from predictions (predictors, rows, classes)."""
        logits = np.tensordot(self.coefficients, predictions.transpose(0, 2, 1), 1).T + self.intercepts
        return np.maximum(softmax(logits), 1e-300)

    def label_likelihood(self, labels: Array, isolation: Array) -> Array:
        """The probability of each row's label under each true class, (rows, classes)."""
        factors = np.exp(self.isolation_slope * isolation)
        odds = factors * self.transition_odds.take(labels, axis=1)
        odds[labels, np.arange(len(labels))] = 1
        return np.asarray(odds / (1 + factors * self.transition_odds.sum(axis=1, keepdims=True))).T

    def joint(self, predictions: Array, *, labels: Array, isolation: Array) -> Array:
        """The probability of each true class together with the row's label, (rows, classes)."""
        return np.asarray(self.true_class(predictions) * self.label_likelihood(labels, isolation))


def fit(predictions: Array, *, labels: Array, isolation: Array) -> NoiseModel:
    """`predictions` are (predictors, rows, classes), and the last predictor is the one to start from."""
    means = predictions.mean(axis=1, keepdims=True)
    spreads = (predictions - means).std(axis=(1, 2), keepdims=True) + 0.01
    objective = Objective((predictions - means) / spreads, labels=labels, isolation=isolation)

    def search(sharpness: float) -> optimize.OptimizeResult:
        return optimize.minimize(
            objective.value_and_gradient,
            objective.start(sharpness),
            jac=True,
            method="L-BFGS-B",
            bounds=objective.bounds(),
            options={"maxiter": 300},
        )

    # Overlapping classes and wrong labels can each explain the predictions, so the search starts near both.
    results = on_all_cores(search, [1, 5])
    model, _ = objective.unpack(min(results, key=lambda result: result.fun).x)
    coefficients = model.coefficients / spreads.ravel()
    return replace(model, coefficients=coefficients, intercepts=model.intercepts - coefficients @ means[:, 0])


class Objective:
    """The negative log posterior. Its parameters are a, b, g, a level for log T, and each entry's offset from it."""

    def __init__(self, predictions: Array, *, labels: Array, isolation: Array) -> None:
        self._predictions = np.ascontiguousarray(predictions.transpose(0, 2, 1), float).transpose(0, 2, 1)
        self._labels, self._isolation = labels, isolation
        self._predictor_count, row_count, self._class_count = predictions.shape
        self._one_hot = np.asfortranarray(np.eye(self._class_count)[labels])
        self._off_diagonal = 1 - np.eye(self._class_count)
        self._log_frequencies = np.log((self._one_hot.sum(axis=0) + 0.5) / row_count)

    def start(self, sharpness: float) -> Array:
        coefficients = sharpness * np.append(np.full(self._predictor_count - 1, 0.1), 1.0)
        level = np.log(0.2 / (self._class_count - 1))
        offsets = np.zeros(self._class_count**2)
        return np.concatenate([coefficients, self._log_frequencies, [_SLOPE_MEAN, level], offsets])

    def bounds(self) -> optimize.Bounds:
        sizes = [self._predictor_count, self._class_count, 1, 1, self._class_count**2]
        lower, upper = [0, -np.inf, 0, -12, -10], [np.inf, np.inf, 2, 0, 10]
        return optimize.Bounds(np.repeat(lower, sizes), np.repeat(upper, sizes))

    def unpack(self, parameters: Array) -> tuple[NoiseModel, Array]:
        """The model, and the offsets (classes, classes)."""
        ends = np.cumsum([self._predictor_count, self._class_count, 1, 1])
        coefficients, intercepts, slope, level, offsets = np.split(parameters, ends)
        offsets = offsets.reshape(self._class_count, self._class_count)
        log_odds = level + offsets + self._log_frequencies + np.log(self._class_count)
        odds = np.exp(log_odds) * self._off_diagonal
        return NoiseModel(coefficients, intercepts, transition_odds=odds, isolation_slope=float(slope[0])), offsets

    def value_and_gradient(self, parameters: Array) -> tuple[float, Array]:
        model, offsets = self.unpack(parameters)
        true_class = model.true_class(self._predictions)
        joint = true_class * model.label_likelihood(self._labels, self._isolation)
        likelihood = joint.sum(axis=1, keepdims=True)
        posterior = joint / likelihood

        # The derivative in log T is the expected count of each mistake, less the count that the posterior implies.
        factors = np.exp(model.isolation_slope * self._isolation)[:, None]
        odds_of_any = model.transition_odds.sum(axis=1)
        exposure = posterior * factors / (1 + np.outer(odds_of_any, factors).T)
        mistakes = posterior * (1 - self._one_hot)
        log_odds_gradient = model.transition_odds * exposure.sum(axis=0)[:, None] - mistakes.T @ self._one_hot
        slope_gradient = self._isolation @ (exposure @ odds_of_any - mistakes.sum(axis=1))
        logit_gradient = true_class - posterior

        count_penalty, count_gradient = self._pseudo_counts(model.transition_odds)
        log_odds_gradient += count_gradient
        intercept_shifts = model.intercepts - self._log_frequencies
        slope_shift = model.isolation_slope - _SLOPE_MEAN
        squares = (
            _COEFFICIENT_PRECISION * np.square(model.coefficients).sum()
            + np.square(intercept_shifts).sum()
            + _SLOPE_PRECISION * slope_shift**2
            + _OFFSET_PRECISION * np.square(offsets).sum()
        )
        gradient = [
            np.tensordot(self._predictions.transpose(0, 2, 1), logit_gradient.T, 2)
            + _COEFFICIENT_PRECISION * model.coefficients,
            logit_gradient.sum(axis=0) + intercept_shifts,
            [slope_gradient + _SLOPE_PRECISION * slope_shift, log_odds_gradient.sum()],
            (log_odds_gradient + _OFFSET_PRECISION * offsets).ravel(),
        ]
        return squares / 2 + count_penalty - np.log(likelihood).sum(), np.concatenate(gradient)

    def _pseudo_counts(self, odds: Array) -> tuple[float, Array]:
        """The penalty, and its derivative in log T, of two right labels and half a wrong one in each class."""
        wrong_counts = self._off_diagonal * 0.5 / (self._class_count - 1)
        normalisers = 1 + odds.sum(axis=1, keepdims=True)
        penalty = 2.5 * np.log(normalisers).sum() - special.xlogy(wrong_counts, odds).sum()
        return penalty, 2.5 * odds / normalisers - wrong_counts
