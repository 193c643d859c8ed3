"""Metrics of the order in which a class's scores put the targets: ROC AUC and average precision.

With no positive class, each class is ranked against the rest, and the mean is taken. The smooth forms put a sigmoid of
two targets' difference in log odds in place of the step that says which comes first.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.metrics.protocol import PROBABILITY_FLOOR, counted_classes, sigmoid_width
from datablame.numerics.arrays import Array, blocks

_MOST_LEVELS = 1000
"""A row is compared with this many quantiles of a class, so that the work grows with the rows alone."""


class _OfOrder(ABC):
    """`positives` and `negatives` are the rows' weights, and 0 for a row of the other kind."""

    greater_is_better = has_gradient = True

    @abstractmethod
    def of_levels(self, positives: Array, negatives: Array) -> float:
        """From the weights at each distinct score, the highest first."""

    @abstractmethod
    def slopes(self, scores: Array, positives: Array, negatives: Array) -> Array:
        """The smooth form's derivative in each score. The scores are in units of the sigmoid's width."""

    def applies_to(self, targets: Rows, predictions: Predictions) -> bool:
        if predictions.class_scores is None:
            return False
        shares = np.bincount(targets.labels, targets.shares, len(targets.target_type.classes))
        return bool(np.count_nonzero(shares) > 1 and shares[counted_classes(targets)].all())

    def value(self, targets: Rows, predictions: Predictions) -> float:
        scores, figures = predictions.class_scores, []
        assert scores is not None
        for label in counted_classes(targets):
            levels = np.unique(-scores[:, label], return_inverse=True)[1]
            figures.append(self.of_levels(*(np.bincount(levels, weights) for weights in _sides(targets, label))))
        return float(np.mean(figures))

    def gradient(self, targets: Rows, predictions: Predictions) -> Array:
        gradient, classes = np.zeros_like(predictions.outputs), counted_classes(targets)
        for label in classes:
            chance = predictions.outputs[:, label]
            in_favour, against = chance + PROBABILITY_FLOOR, 1 - chance + PROBABILITY_FLOOR
            log_odds = np.log(in_favour / against)
            width = sigmoid_width(log_odds)
            slopes = self.slopes(log_odds / width, *_sides(targets, label))
            gradient[:, label] = slopes * (1 / in_favour + 1 / against) / (width * len(classes))
        return gradient


class RocAuc(_OfOrder):
    """The share of pairs of a positive and a negative row that are in the right order."""

    name = "auc"
    title = "ROC AUC"

    def is_of_one_class(self, class_count: int) -> bool:
        return class_count > 2

    def of_levels(self, positives: Array, negatives: Array) -> float:
        return float(negatives @ (np.cumsum(positives) - positives / 2) / (positives.sum() * negatives.sum()))

    def slopes(self, scores: Array, positives: Array, negatives: Array) -> Array:
        rises = positives / positives.sum() * _density(scores, *_levels(scores, negatives))
        falls = negatives / negatives.sum() * _density(scores, *_levels(scores, positives))
        return np.asarray(rises - falls)


class AveragePrecision(_OfOrder):
    """The mean, over the positive rows, of the precision with the threshold at that row."""

    name = "average_precision"
    title = "average precision"

    def is_of_one_class(self, class_count: int) -> bool:
        return True

    def of_levels(self, positives: Array, negatives: Array) -> float:
        precisions = np.cumsum(positives) / np.maximum(np.cumsum(positives + negatives), 1e-300)
        return float(positives @ precisions / positives.sum())

    def slopes(self, scores: Array, positives: Array, negatives: Array) -> Array:
        thresholds, shares = _levels(scores, positives)
        true, false = (_weight_above(thresholds, scores, weights) for weights in (positives, negatives))
        in_true, in_false = false / (true + false) ** 2, -true / (true + false) ** 2
        # A row moves the counts at every threshold, and a positive row also moves its own threshold.
        of_counts = positives * _density(scores, thresholds, shares * in_true)
        of_counts += negatives * _density(scores, thresholds, shares * in_false)
        in_threshold = -in_true * _density(thresholds, scores, positives)
        in_threshold -= in_false * _density(thresholds, scores, negatives)
        return np.asarray(of_counts + positives / positives.sum() * np.interp(scores, thresholds, in_threshold))


def _sides(targets: Rows, label: int) -> tuple[Array, Array]:
    return targets.shares * (targets.labels == label), targets.shares * (targets.labels != label)


def _levels(scores: Array, weights: Array) -> tuple[Array, Array]:
    """The scores that have weight, in order, with their shares of it; or their quantiles if they are many."""
    order = np.argsort(scores)
    order = order[weights[order] > 0]
    if len(order) <= _MOST_LEVELS:
        return scores[order], weights[order] / weights.sum()
    ranks = (np.arange(_MOST_LEVELS) + 0.5) / _MOST_LEVELS
    quantiles = np.quantile(scores[order], ranks, weights=weights[order], method="inverted_cdf")
    return quantiles, np.full(_MOST_LEVELS, 1 / _MOST_LEVELS)


def _weight_above(points: Array, scores: Array, weights: Array) -> Array:
    return np.concatenate([expit(scores - points[rows, None]) @ weights for rows in blocks(len(points), len(scores))])


def _density(points: Array, scores: Array, weights: Array) -> Array:
    """At each point, the weighted sum over the scores of the sigmoid's slope at their difference."""
    density = np.empty(len(points))
    for rows in blocks(len(points), len(scores)):
        in_order = expit(points[rows, None] - scores)
        density[rows] = (in_order * (1 - in_order)) @ weights
    return density
