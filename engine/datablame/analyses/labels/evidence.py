"""Whether the views know enough to contradict a label at all."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from datablame.numerics.arrays import Array

UNJUDGED = 0.02
"""Scales the chances of labels that cannot be judged: they keep their order, and none is flagged."""

_BEYOND_CHANCE = 10.0
"""On a chi-squared scale."""
_CLEAR_SHARE = 0.15
_RECOGNISED_SHARE = 0.35
_LARGE_SHARE = 0.1
_WIDE_GAP = 0.15
"""In nats a row. Two Gaussians gain about half of this over one on evenly spread votes."""


@dataclass(frozen=True)
class Skill:
    """How well the views predict labels that they never saw."""

    explained: float
    """The share of the labels' variance, as in R²."""
    rows: float

    @property
    def beats_chance(self) -> bool:
        return bool(-self.rows * np.log(max(1 - self.explained, 1e-6)) > _BEYOND_CHANCE)

    @property
    def is_clear(self) -> bool:
        return self.beats_chance and self.explained > _CLEAR_SHARE


def blend(votes: list[Array], answers: Array, weights: Array) -> Array:
    """The views' non-negative weights that best give the answers back."""
    root = np.sqrt(weights)[:, None]
    columns = np.stack([(vote * root).ravel() for vote in votes], axis=1).astype(float)
    return np.asarray(optimize.nnls(columns, (answers * root).ravel().astype(float), maxiter=1000)[0])


def skill(votes: list[Array], answers: Array, weights: Array, rows: float) -> Skill:
    """Of the best single view, against always answering the mean. `votes` and `answers` are (rows, outputs)."""
    baseline = weights @ np.square(answers - np.average(answers, 0, weights)).sum(axis=1)
    least_error = min(weights @ np.square(vote - answers).sum(axis=1) for vote in votes)
    return Skill(explained=float(1 - least_error / baseline) if baseline > 1e-9 else 0.0, rows=rows)


def smoothest(votes: list[Array], labels: Array) -> Array:
    """The first of the votes that names the given class about as often as the best one does."""
    misses = np.array([(vote.argmax(axis=1) != labels).sum() for vote in votes])
    return votes[int(np.argmax(misses <= 1.1 * misses.min() + np.sqrt(misses.min()) + 2))]


def recognised(vote: Array, labels: Array) -> Array:
    """For each class, whether its label is common among some number of the rows with the highest vote for it."""
    found = np.zeros(vote.shape[1], bool)
    for label, count in zip(*np.unique(labels, return_counts=True), strict=True):
        hits = labels[np.argsort(-vote[:, label], kind="stable")] == label
        precisions = np.cumsum(hits) / np.arange(1, len(hits) + 1)
        found[label] = count > 1 and precisions[int(np.sqrt(count)) :].max() >= _RECOGNISED_SHARE
    return found


def belief_in_mistakes(vote: Array, labels: Array, joint: Array, points: Array) -> float:
    """The chance that labels which go against `vote` are mistakes, and not rows from where the classes overlap.

    `joint` is the fitted chance of each true class together with the given label, (rows, classes).

    Either reading predicts the labels about equally well, but they expect the rows in different positions: mistakes lie
    deep inside another class, and overlap between two. So one Gaussian for each class is fitted to the votes, once by
    the given labels and once by the true classes, and the likelihoods are compared. The prior asks for more evidence
    the larger the share of labels in doubt.

    Features that are far from Gaussian can pass that test on right labels. So a large share is only believed if a wide
    gap parts the classes, or if the labels are much likelier with mistakes than by a logistic curve in the votes.
    """
    given = (labels[:, None] == np.arange(vote.shape[1])).astype(float)
    posterior = joint / joint.sum(axis=1, keepdims=True)
    vote = (vote - vote.mean(axis=0, dtype=float)) / (vote.std(axis=0, dtype=float).mean() + 1e-9)
    log_ratio = _log_likelihood(vote, posterior, given) - _log_likelihood(vote, given, given)
    doubted_share = 1 - (posterior * given).sum(axis=1).mean()
    is_wide = log_ratio / len(labels) > max(_WIDE_GAP, 0.9 * doubted_share)
    has_gap = is_wide and not _follows_one_discrete_column(vote, points)
    if doubted_share > _LARGE_SHARE and not has_gap and len(np.unique(labels)) > 1:
        with warnings.catch_warnings(action="ignore"):
            curve = LogisticRegression(C=10, max_iter=300).fit(vote, labels).predict_proba(vote)
        log_ratio = min(log_ratio, np.log(joint.sum(axis=1)).sum() + log_loss(labels, curve, normalize=False) - 2)
    prior_log_odds = max(2 - 75 * doubted_share, -6.5)
    return float(special.expit(log_ratio + prior_log_odds))


def _follows_one_discrete_column(vote: Array, points: Array) -> bool:
    """A column of few values leaves gaps between the rows whether or not the classes overlap."""
    discrete = points[:, pd.DataFrame(points).nunique().between(2, 5).to_numpy()]
    correlations = 1 - cdist(discrete.T, vote.T, "correlation")
    return bool((np.abs(correlations) > 0.8).any(axis=0).all())


def _log_likelihood(points: Array, members: Array, given: Array) -> float:
    """Of the points and their `given` labels, if each class is a Gaussian around its `members`, all of one shape."""
    count, width = points.shape
    sizes = members.sum(axis=0)[:, None]
    centres = members.T @ points / (sizes + 1e-9)
    covariance = (points.T @ points - centres.T @ (sizes * centres)) / count + 1e-3 * np.eye(width)
    variances, axes = linalg.eigh(covariance)
    whiten = axes / np.sqrt(variances)
    log_densities = -(cdist(points @ whiten, centres @ whiten, "sqeuclidean") + np.log(variances).sum()) / 2
    joint_shares = given @ (given.T @ members) / count
    return float(special.logsumexp(log_densities, b=joint_shares, axis=1).sum())
