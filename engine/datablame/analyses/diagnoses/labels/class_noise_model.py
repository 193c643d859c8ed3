"""A model of true classes and of how they are mislabelled, fitted to out-of-sample predictions.

The true class has the probability q = softmax(Σ_v a_v F_v + b), where F_v is predictor v's standardised output and
a_v ≥ 0. Annotator w labels a row of class k as j rather than k with the odds T_kj · exp(g z + u_wk). Here z is the
row's isolation, the log of its distance from its neighbours, and g ≥ 0 says how much more often unusual rows are
mislabelled. A row's votes are independent given its class, as in Dawid and Skene (1979). All of a, b, T, g and u
maximise the likelihood of the votes, and Bayes' rule then gives each row's true class.

Where classes overlap, single labels say little about T and g, and weak priors decide: most labels are right, a mistake
goes to a common class more often than to a rare one, and its odds grow in step with the row's distance.

Arrays of (rows, classes) lie in memory class by class, which makes sums over a few classes several times as quick.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from datablame.analyses.diagnoses.labels.votes import Votes
from datablame.numerics.arrays import Array
from datablame.numerics.losses import softmax
from datablame.numerics.threads import on_all_cores

_COEFFICIENT_PRECISION = 0.1
"""Weak, since classes with a gap between them need large coefficients."""
_SLOPE_MEAN, _SLOPE_PRECISION = 1.0, 4.0
"""Of g: the odds of a mistake grow in step with a row's distance, give or take a half."""
_MOST_WORK = 10_000_000
"""Steps times rows times classes. With many classes, late steps only move the odds of mistakes that nobody made."""
_ANNOTATOR_SPREAD = 1.0
"""The prior deviation of an annotator's log odds of a mistake, and again of those for each class."""


@dataclass(frozen=True, eq=False)
class NoiseModel:
    coefficients: Array
    """a: (predictors,)"""
    intercepts: Array
    """b: (classes,)"""
    transition_odds: Array
    """T: (true classes, labels), with 0 on the diagonal."""
    isolation_slope: Array
    """g: (1,)"""
    annotator_effects: Array
    """u: (true classes, annotators)"""

    def true_class(self, predictions: Array) -> Array:
        """q: (rows, classes), from predictions (predictors, rows, classes)."""
        logits = np.tensordot(self.coefficients, predictions.transpose(0, 2, 1), 1).T + self.intercepts
        return np.maximum(softmax(logits), 1e-30)

    def factors(self, votes: Votes, isolation: Array) -> Array:
        """exp(g z + u): (classes, votes)"""
        by_row = np.exp(self.isolation_slope * isolation)[votes.rows]
        return np.asarray(by_row * np.exp(self.annotator_effects).take(votes.annotators, axis=1))

    def posterior(self, true_class: Array, votes: Votes, isolation: Array) -> tuple[Array, float]:
        """Each row's true class given its votes (rows, classes), and the log likelihood of all the votes."""
        factors = self.factors(votes, isolation)
        is_right = np.arange(len(factors))[:, None] == votes.labels
        odds = factors * self.transition_odds.take(votes.labels, axis=1) + is_right
        log_chances = np.log(odds / (1 + factors * self.transition_odds.sum(axis=1, keepdims=True)))
        log_joint = np.log(true_class) + _sums(log_chances, votes.rows, len(true_class)).T
        largest = log_joint.max(axis=1, keepdims=True)
        joint = np.exp(log_joint - largest)
        totals = joint.sum(axis=1, keepdims=True)
        return joint / totals, float((np.log(totals) + largest).sum(dtype=float))


def fit(predictions: Array, *, votes: Votes, isolation: Array) -> NoiseModel:
    """`predictions` are (predictors, rows, classes), and the last predictor is the one to start from."""
    means = predictions.mean(axis=1, keepdims=True)
    spreads = (predictions - means).std(axis=(1, 2), keepdims=True) + 0.01
    objective = Objective((predictions - means) / spreads, votes=votes, isolation=isolation)

    def search(sharpness: float) -> optimize.OptimizeResult:
        return optimize.minimize(
            objective.value_and_gradient,
            objective.start(sharpness),
            jac=True,
            method="L-BFGS-B",
            bounds=objective.bounds(),
            options={"maxiter": int(np.clip(_MOST_WORK / predictions[0].size, 40, 300)), "ftol": 1e-6},
        )

    # Overlapping classes and wrong labels can each explain the predictions, so the search starts near both.
    results = on_all_cores(search, [1, 5])
    model, _ = objective.unpack(min(results, key=lambda result: result.fun).x)
    coefficients = model.coefficients / spreads.ravel()
    return replace(model, coefficients=coefficients, intercepts=model.intercepts - coefficients @ means[:, 0])


class Objective:
    """The negative log posterior.

    Its parameters are a, b, g and a level for log T; and then, with standard normal priors, each entry's offset from
    that level, and u as one effect for each annotator and one for each class and annotator.
    """

    def __init__(self, predictions: Array, *, votes: Votes, isolation: Array) -> None:
        self._predictions = np.ascontiguousarray(predictions.transpose(0, 2, 1)).transpose(0, 2, 1)
        self._votes, self._isolation = votes, isolation.astype(predictions.dtype)
        predictor_count, _, self._class_count = predictions.shape
        self._is_other_class = np.arange(self._class_count)[:, None] != votes.labels
        self._off_diagonal = 1 - np.eye(self._class_count)
        counts = np.bincount(votes.labels, minlength=self._class_count)
        self._log_frequencies = np.log((counts + 0.5) / counts.sum())
        self._spread = _ANNOTATOR_SPREAD * (len(votes.names) > 1)  # A lone annotator's mistakes are T itself.
        effect_count = self._class_count**2 + (self._class_count + 1) * len(votes.names)
        self._sizes = [predictor_count, self._class_count, 1, 1, effect_count]

    def start(self, sharpness: float) -> Array:
        coefficients = sharpness * np.append(np.full(self._sizes[0] - 1, 0.1), 1.0)
        level = np.log(0.2 / (self._class_count - 1))
        return np.concatenate([coefficients, self._log_frequencies, [_SLOPE_MEAN, level], np.zeros(self._sizes[-1])])

    def bounds(self) -> optimize.Bounds:
        lower, upper = [0, -np.inf, 0, -12, -10], [np.inf, np.inf, 2, 0, 10]
        return optimize.Bounds(np.repeat(lower, self._sizes), np.repeat(upper, self._sizes))

    def unpack(self, parameters: Array) -> tuple[NoiseModel, Array]:
        """The model, and the parameters that have standard normal priors."""
        coefficients, intercepts, slope, level, effects = np.split(parameters, np.cumsum(self._sizes[:-1]))
        offsets = effects[: self._class_count**2].reshape(self._class_count, -1)
        by_annotator = self._spread * effects[self._class_count**2 :].reshape(self._class_count + 1, -1)
        odds = np.exp(level + offsets + self._log_frequencies) * self._class_count * self._off_diagonal
        arrays = (coefficients, intercepts, odds, slope, by_annotator[0] + by_annotator[1:])
        return NoiseModel(*(array.astype(self._predictions.dtype) for array in arrays)), effects

    def value_and_gradient(self, parameters: Array) -> tuple[float, Array]:
        (model, effects), votes = self.unpack(parameters), self._votes
        true_class = model.true_class(self._predictions)
        posterior, log_likelihood = model.posterior(true_class, votes, self._isolation)

        # The derivative in log odds is the expected count of each mistake, less the count that the posterior implies.
        factors, by_vote = model.factors(votes, self._isolation), posterior.T.take(votes.rows, axis=1)
        odds_of_any = model.transition_odds.sum(axis=1, keepdims=True)
        exposure, mistakes = by_vote * factors / (1 + odds_of_any * factors), by_vote * self._is_other_class
        excess = exposure * odds_of_any - mistakes
        count_penalty, log_odds_gradient = self._pseudo_counts(model.transition_odds)
        log_odds_gradient += model.transition_odds * exposure.sum(axis=1, keepdims=True)
        log_odds_gradient -= _sums(mistakes, votes.labels, self._class_count)
        by_annotator = self._spread * _sums(excess, votes.annotators, len(votes.names))
        logit_gradient = true_class - posterior

        intercept_shifts = model.intercepts - self._log_frequencies
        slope_shift = float(model.isolation_slope[0]) - _SLOPE_MEAN
        squares = (
            _COEFFICIENT_PRECISION * np.square(model.coefficients).sum()
            + np.square(intercept_shifts).sum()
            + _SLOPE_PRECISION * slope_shift**2
            + effects @ effects
        )
        gradient = [
            np.tensordot(self._predictions.transpose(0, 2, 1), logit_gradient.T, 2)
            + _COEFFICIENT_PRECISION * model.coefficients,
            logit_gradient.sum(axis=0) + intercept_shifts,
            [self._isolation[votes.rows] @ excess.sum(axis=0) + _SLOPE_PRECISION * slope_shift],
            [log_odds_gradient.sum()],
            np.r_[log_odds_gradient.ravel(), by_annotator.sum(axis=0), by_annotator.ravel()] + effects,
        ]
        return float(squares / 2 + count_penalty) - log_likelihood, np.concatenate(gradient)

    def _pseudo_counts(self, odds: Array) -> tuple[float, Array]:
        """The penalty, and its derivative in log T, of two right labels and half a wrong one in each class."""
        wrong_counts = self._off_diagonal * 0.5 / (self._class_count - 1)
        normalisers = 1 + odds.sum(axis=1, keepdims=True)
        penalty = 2.5 * np.log(normalisers).sum() - special.xlogy(wrong_counts, odds).sum()
        return penalty, 2.5 * odds / normalisers - wrong_counts


def _sums(values: Array, bins: Array, count: int) -> Array:
    """From (classes, votes) to (classes, bins)."""
    return np.stack([np.bincount(bins, of_class, count) for of_class in values], dtype=values.dtype)
