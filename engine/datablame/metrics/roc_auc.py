"""The area under the ROC curve, for two classes.

It is the share of pairs of a positive and a negative row that are in the right order. The smooth form puts
sigmoid(z₊ − z₋), of their log odds, in place of each pair's step.
"""

import numpy as np
from scipy.special import expit, logit
from sklearn import metrics

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.numerics.arrays import Array, blocks

_MOST_OPPONENTS = 1000
"""A row is compared with this many quantiles of the other class, so that the work grows with the rows alone."""
_SMALLEST_PROBABILITY = 1e-6


class RocAuc:
    name = "auc"
    title = "ROC AUC"
    greater_is_better = True

    def applies_to(self, targets: Rows, predictions: Predictions) -> bool:
        if predictions.probabilities is None or predictions.probabilities.shape[1] != 2:
            return False
        return len(np.unique(targets.labels[targets.shares > 0])) == 2

    def value(self, targets: Rows, predictions: Predictions) -> float:
        return float(metrics.roc_auc_score(targets.labels, predictions.outputs[:, 1], sample_weight=targets.shares))

    def gradient(self, targets: Rows, predictions: Predictions) -> Array:
        positive = predictions.outputs[:, 1].clip(_SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY)
        log_odds, gradient = logit(positive), np.zeros_like(predictions.outputs)
        for label, sign in ((1, 1.0), (0, -1.0)):
            is_own = targets.labels == label
            slopes = _mean_slopes(log_odds[is_own], log_odds[~is_own], targets.shares[~is_own])
            gradient[is_own, 1] = sign * slopes * targets.shares[is_own] / targets.shares[is_own].sum()
        gradient[:, 1] /= positive * (1 - positive)
        return gradient


def _mean_slopes(own: Array, opponents: Array, weights: Array) -> Array:
    """For each of `own`, the weighted mean over the opponents of the sigmoid's slope at their difference."""
    if len(opponents) > _MOST_OPPONENTS:
        levels = (np.arange(_MOST_OPPONENTS) + 0.5) / _MOST_OPPONENTS
        opponents = np.quantile(opponents, levels, weights=weights, method="inverted_cdf")
        weights = np.ones(_MOST_OPPONENTS)
    slopes = np.empty(len(own))
    for rows in blocks(len(own), len(opponents)):
        in_order = expit(own[rows, None] - opponents)
        slopes[rows] = (in_order * (1 - in_order)) @ weights / weights.sum()
    return slopes
