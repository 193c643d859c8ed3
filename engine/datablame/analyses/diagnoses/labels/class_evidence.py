"""The evidence that labels which go against the predictions are mistakes: the audit's guard against false alarms.

A score is the noise model's posterior times the probability that there are mistakes at all. Its log odds compare how
well the labels are explained with mistakes and without any.
"""

import warnings

import numpy as np
from scipy import linalg, optimize, special
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss

from datablame.analyses.diagnoses.labels.ensemble import skill
from datablame.analyses.diagnoses.labels.votes import Votes
from datablame.numerics.arrays import Array
from datablame.numerics.losses import softmax

_PRIOR_LOG_ODDS, _PRIOR_SLOPE = 1.0, 30.0
"""A few mistakes are likelier than none, and each tenth of the rows that is suspect takes 3 nats more of evidence."""
_GAP_COST = 0.9
"""In nats a suspect: more than the shape of evenly spread predictions yields. `benchmarks/clean_labels.py` shows it."""
_CURVE_ALLOWANCE = 5.0
"""In nats: the noise model has some ten parameters more than the curve, and each gains half a nat by chance."""
_RECOGNISED_PRECISION = 0.35
"""Below this, even the likeliest rows of a class mostly have another label, so all of its rows would look wrong."""


def from_features(
    predictions: list[Array], *, labels: Array, posterior: Array, log_likelihood: float, features: Array
) -> float:
    """The log odds of mistakes, against the better of two accounts of right labels. The noise model gave `posterior`.

    Mistakes lie deep inside another class, and overlap lies between two. So in one account each class's predictions
    are one Gaussian, and in the other the labels follow a logistic curve in predictions of any shape. That curve fits
    classes with a gap between them just as well as mistakes do, so it is charged for the gap.

    Classes that meet at a sharp border are no Gaussians. There, labels that stay as often wrong however far they lie
    from the border, on all sides of it, are evidence by themselves.
    """
    # A flexible predictor is flat inside a class, which makes overlap look like mistakes.
    prediction = _smoothest_accurate(predictions, labels)
    prediction = prediction - prediction.mean(axis=0, dtype=float)
    prediction /= prediction.std(axis=0).mean() + 1e-9
    one_hot, points = np.eye(prediction.shape[1])[labels], _dequantised(prediction, features)
    suspects = float((posterior * (1 - one_hot)).sum())
    with_mistakes, without = (
        _gaussian_log_likelihood(points, memberships=m, one_hot=one_hot) for m in (posterior, one_hot)
    )
    over_gaussians = with_mistakes - without
    curve = _logistic_log_likelihood(prediction, labels) if len(np.unique(labels)) > 1 else log_likelihood
    log_ratio = max(log_likelihood - curve - _CURVE_ALLOWANCE, over_gaussians - _GAP_COST * suspects)
    with_slips, without = (_slipping_log_likelihood(prediction, one_hot, most=most) for most in (0.9, 0))
    log_ratio = max(min(over_gaussians, log_ratio), with_slips - max(curve, without) - _CURVE_ALLOWANCE)
    return log_ratio + _PRIOR_LOG_ODDS - _PRIOR_SLOPE * suspects / len(labels)


def from_annotators(votes: Votes, predicted: Array) -> float:
    """The log odds of mistakes, from annotators who contradict each other, or the predictions at different rates."""
    if len(votes.rows) > len(predicted):
        return np.inf
    if len(votes.names) == 1:
        return -np.inf
    sizes = np.bincount(votes.annotators)
    misses = np.bincount(votes.annotators, predicted.argmax(axis=1)[votes.rows] != votes.labels)
    rate = (misses.sum() + 0.5) / (sizes.sum() + 1)
    weight = np.array([[3], [10], [30]])  # Of the common rate, in votes: from very unlike annotators to similar ones.
    a, b = weight * rate, weight * (1 - rate)
    if_unlike = (special.betaln(a + misses, b + sizes - misses) - special.betaln(a, b)).sum(axis=1)
    if_alike = misses.sum() * np.log(rate) + (sizes - misses).sum() * np.log1p(-rate)
    return float(special.logsumexp(if_unlike, b=1 / 3) - if_alike - 3)  # At prior odds of 1 to 20.


def recognised_classes(predictions: list[Array], labels: Array) -> Array:
    """A mask of the classes that the predictions can find, and so can judge. It takes two, and more than chance."""
    prediction = np.mean(predictions, axis=0)
    is_recognised = np.zeros(prediction.shape[1], bool)
    classes, counts = np.unique(labels, return_counts=True)
    for label, count in zip(classes, counts, strict=True):
        hits = labels[np.argsort(-prediction[:, label], kind="stable")] == label
        precisions = np.cumsum(hits) / np.arange(1, len(hits) + 1)
        is_recognised[label] = count > 1 and precisions[int(np.sqrt(count)) :].max() >= _RECOGNISED_PRECISION
    # A few rare rows that happen to lie together can explain much of the variance, so they limit the sample's size.
    sample_size = min(len(labels), 4 * (len(labels) - counts.max()))
    has_skill = skill(predictions, np.eye(len(is_recognised))[labels], np.ones(len(labels)), sample_size) > 0
    return np.asarray(is_recognised & (has_skill and is_recognised.sum() > 1))


def _smoothest_accurate(predictions: list[Array], labels: Array) -> Array:
    """The first of the predictions that names the label about as often as the best one does."""
    misses = np.array([(prediction.argmax(axis=1) != labels).sum() for prediction in predictions])
    is_accurate = misses <= 1.1 * misses.min() + np.sqrt(misses.min()) + 2
    return predictions[int(np.argmax(is_accurate))]


def _dequantised(prediction: Array, features: Array) -> Array:
    """As if each feature were spread over its step. A column of few values leaves gaps even where classes overlap."""
    features = features[:5000].astype(float)
    gaps = np.diff(np.sort(features, axis=0), axis=0)
    steps = np.nan_to_num(np.min(gaps, axis=0, where=gaps > 0, initial=np.inf), posinf=0)
    with warnings.catch_warnings(action="ignore"):
        slopes = Ridge().fit(features, prediction[:5000]).coef_
    jitter = np.random.default_rng(0).uniform(-0.5, 0.5, (len(prediction), len(steps)))
    return np.asarray(prediction + jitter @ (slopes * steps).T)


def _logistic_log_likelihood(prediction: Array, labels: Array) -> float:
    with warnings.catch_warnings(action="ignore"):
        curve = LogisticRegression(C=10).fit(prediction.astype(np.float32), labels)
    return -float(log_loss(labels, curve.predict_proba(prediction), normalize=False))


def _slipping_log_likelihood(prediction: Array, one_hot: Array, *, most: float) -> float:
    """Of the labels, if they follow a softmax of the prediction, but for a random share of up to `most`."""
    class_count = one_hot.shape[1]
    prediction, one_hot = np.asfortranarray(prediction), np.asfortranarray(one_hot)  # For quick sums over few classes.

    def value_and_gradient(parameters: Array) -> tuple[float, Array]:
        share, slope, intercepts = parameters[0], parameters[1], parameters[2:]
        chances = softmax(slope * prediction + intercepts)
        own = (chances * one_hot).sum(axis=1)
        likelihoods = (1 - share) * own + share / class_count + 1e-12
        by_logit = ((1 - share) * own / likelihoods)[:, None] * (chances - one_hot)
        by_share = ((own - 1 / class_count) / likelihoods).sum()
        return -np.log(likelihoods).sum(), np.r_[by_share, (by_logit * prediction).sum(), by_logit.sum(axis=0)]

    start, bounds = np.r_[most / 4, 2, np.zeros(class_count)], [(0, most), (0, 20), *[(-50, 50)] * class_count]
    return -float(
        optimize.minimize(value_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6).fun
    )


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
