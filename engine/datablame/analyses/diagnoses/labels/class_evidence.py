"""Whether the predictions know enough to contradict a class label: the audit's guard against false alarms."""

import warnings

import numpy as np
import pandas as pd
from scipy import linalg, special
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from datablame.analyses.diagnoses.labels.predictors import blending
from datablame.numerics.arrays import Array

_RECOGNISED_PRECISION = 0.35
_LARGE_SHARE = 0.1
_WIDE_GAP = 0.15
"""In nats a row. Two Gaussians gain about half of this over one on evenly spread predictions."""


def assessable_classes(predictions: list[Array], labels: Array, mistake_probability: float) -> Array:
    """A mask of the classes whose labels the predictions are good enough to assess."""
    one_hot = np.eye(predictions[0].shape[1])[labels]
    r_squared = blending.best_r_squared(predictions, one_hot, np.ones(len(labels)))
    # A few rare rows that happen to lie together can explain much of the variance, so they limit the sample's size.
    minority_rows = len(labels) - one_hot.sum(axis=0).max()
    skill = blending.Skill(r_squared, sample_size=min(len(labels), 4 * minority_rows))
    has_skill = skill.is_clear or (skill.beats_chance and mistake_probability > 0.9)
    is_recognised = _recognised_classes(np.mean(predictions, axis=0), labels)
    return is_recognised if has_skill and is_recognised.sum() > 1 else np.zeros_like(is_recognised)


def probability_of_mistakes(predictions: list[Array], *, labels: Array, joint: Array, features: Array) -> float:
    """The probability that labels which go against the predictions are mistakes, and not from where classes overlap.

    `joint` is the noise model's probability of each true class together with the label, (rows, classes).

    Either reading predicts the labels about equally well, but mistakes lie deep inside another class, and overlap
    between two. So one Gaussian for each class is fitted to the predictions, once by the labels and once by the true
    classes, and the likelihoods are compared. The prior asks for more evidence the larger the share of suspects.

    Features that are far from Gaussian can pass that test on right labels. So a large share is only believed if a wide
    gap parts the classes, or if the labels are much likelier with mistakes than by a logistic curve in the predictions.
    """
    # A flexible predictor is flat inside a class, which makes overlap look like mistakes.
    prediction = _smoothest_accurate(predictions, labels)
    prediction = prediction - prediction.mean(axis=0, dtype=float)
    prediction /= prediction.std(axis=0).mean() + 1e-9
    one_hot = np.eye(prediction.shape[1])[labels]
    posterior = joint / joint.sum(axis=1, keepdims=True)
    suspect_share = 1 - (posterior * one_hot).sum(axis=1).mean()

    with_mistakes = _gaussian_log_likelihood(prediction, memberships=posterior, one_hot=one_hot)
    log_ratio = with_mistakes - _gaussian_log_likelihood(prediction, memberships=one_hot, one_hot=one_hot)
    is_wide = log_ratio / len(labels) > max(_WIDE_GAP, 0.9 * suspect_share)
    has_gap = is_wide and not _follows_one_discrete_column(prediction, features)
    if suspect_share > _LARGE_SHARE and not has_gap and len(np.unique(labels)) > 1:
        gain_over_curve = np.log(joint.sum(axis=1)).sum() - _logistic_log_likelihood(prediction, labels)
        log_ratio = min(log_ratio, gain_over_curve - 2)
    prior_log_odds = max(2 - 75 * suspect_share, -6.5)
    return float(special.expit(log_ratio + prior_log_odds))


def _smoothest_accurate(predictions: list[Array], labels: Array) -> Array:
    """The first of the predictions that names the label about as often as the best one does."""
    misses = np.array([(prediction.argmax(axis=1) != labels).sum() for prediction in predictions])
    is_accurate = misses <= 1.1 * misses.min() + np.sqrt(misses.min()) + 2
    return predictions[int(np.argmax(is_accurate))]


def _recognised_classes(prediction: Array, labels: Array) -> Array:
    """For each class, whether its label is common among some number of the rows with the highest prediction of it."""
    is_recognised = np.zeros(prediction.shape[1], bool)
    for label, count in zip(*np.unique(labels, return_counts=True), strict=True):
        hits = labels[np.argsort(-prediction[:, label], kind="stable")] == label
        precisions = np.cumsum(hits) / np.arange(1, len(hits) + 1)
        is_recognised[label] = count > 1 and precisions[int(np.sqrt(count)) :].max() >= _RECOGNISED_PRECISION
    return is_recognised


def _follows_one_discrete_column(prediction: Array, features: Array) -> bool:
    """A column of few values leaves gaps between the rows whether or not the classes overlap."""
    discrete = features[:, pd.DataFrame(features).nunique().between(2, 5).to_numpy()]
    correlations = 1 - cdist(discrete.T, prediction.T, "correlation")
    return bool((np.abs(correlations) > 0.8).any(axis=0).all())


def _logistic_log_likelihood(prediction: Array, labels: Array) -> float:
    with warnings.catch_warnings(action="ignore"):
        curve = LogisticRegression(C=10, max_iter=300).fit(prediction, labels)
    return -float(log_loss(labels, curve.predict_proba(prediction), normalize=False))


def _gaussian_log_likelihood(points: Array, *, memberships: Array, one_hot: Array) -> float:
    """Of the points and their labels, if each class is a Gaussian around its members, all of one covariance."""
    row_count, width = points.shape
    sizes = memberships.sum(axis=0)[:, None]
    centres = memberships.T @ points / (sizes + 1e-9)
    covariance = (points.T @ points - centres.T @ (sizes * centres)) / row_count + 1e-3 * np.eye(width)
    variances, axes = linalg.eigh(covariance)
    whitening = axes / np.sqrt(variances)
    distances = cdist(points @ whitening, centres @ whitening, "sqeuclidean")
    log_densities = -(distances + np.log(variances).sum()) / 2
    joint_shares = one_hot @ (one_hot.T @ memberships) / row_count
    return float(special.logsumexp(log_densities, b=joint_shares, axis=1).sum())
