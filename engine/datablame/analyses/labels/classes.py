"""From several views of each row to the chance that its class is wrong.

The true class has the chance q = softmax(Σ_v a_v F_v + b), where F_v is view v's vote and a_v ≥ 0. A row of class k
is labelled j with the chance T_kj. All of a, b and T maximise the likelihood of the given labels, Σ_i log (q_i T)_y,
under weak priors that favour right labels and confusions that are alike. Bayes' rule then gives each row's true class.

Mistakes that follow the features, so that similar rows share them, look like overlapping classes. The ranking
survives that, but the chances and their sum come out too low.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special
from threadpoolctl import threadpool_limits

from datablame.numerics.arrays import Array, blocks
from datablame.numerics.losses import softmax

_FITTED_CELLS = 200_000


@dataclass(frozen=True, eq=False)
class Verdicts:
    chance: Array
    """That the label is wrong."""
    suggested: Array
    """The likeliest other class, or the predicted number."""
    departure: Array
    """For classes, the views' plain vote for the suggested one. For numbers, the residual in typical errors."""


def blend(votes: list[Array], answers: Array, weights: Array) -> Array:
    """The views' non-negative weights that best give the answers back."""
    root = np.sqrt(weights)[:, None]
    columns = np.stack([(vote * root).ravel() for vote in votes], axis=1).astype(float)
    return np.asarray(optimize.nnls(columns, (answers * root).ravel().astype(float), maxiter=1000)[0])


def judge(votes: list[Array], labels: Array, voters: Array) -> Verdicts:
    """`votes` are each (rows, classes). Only the `voters`' labels are learned from."""
    count, classes = votes[0].shape
    used = voters[: max(_FITTED_CELLS // classes, 5000)]
    shares = blend([vote[used] for vote in votes], labels[used, None] == np.arange(classes), np.ones(len(used)))

    def evidence(rows: slice | Array) -> Array:
        each = np.stack([vote[rows] for vote in votes])
        return np.concatenate([each, np.log(np.clip(np.tensordot(shares, each, 1), 0.02, 1))[None]])

    sample = evidence(used)
    middle = sample.mean(axis=1, keepdims=True)
    spread = (sample - middle).std(axis=(1, 2), keepdims=True) + 0.01
    trust, bias, confusion = _fit((sample - middle) / spread, labels[used])
    found = []
    for rows in blocks(count, classes * len(votes)):
        seen, own = evidence(rows), (np.arange(rows.stop - rows.start), labels[rows])
        joint = np.tensordot(trust, (seen - middle) / spread, 1) + bias + np.log(confusion.T[labels[rows]])
        given, joint[own] = joint[own].copy(), -np.inf
        other = joint.argmax(axis=1)
        found.append((special.expit(special.logsumexp(joint, axis=1) - given), other, np.exp(seen[-1][own[0], other])))
    return Verdicts(*map(np.concatenate, zip(*found, strict=True)))


def _fit(evidence: Array, labels: Array) -> tuple[Array, Array, Array]:
    views, count, classes = evidence.shape
    wrong, one_hot = 1 - np.eye(classes), (labels[:, None] == np.arange(classes)).astype(float)
    prior_counts = 2 * np.eye(classes) + wrong * 0.5 / (classes - 1)
    usual_bias = np.log((one_hot.sum(axis=0) + 0.5) / count)

    def unpacked(values: Array) -> tuple[Array, Array, Array, Array]:
        trust, bias, level, pairs = np.split(values, np.cumsum([views, classes, 1]))
        pairs = pairs.reshape(classes, classes)
        return trust, bias, pairs, softmax((level + pairs) * wrong)

    def cost(values: Array) -> tuple[float, Array]:
        trust, bias, pairs, confusion = unpacked(values)
        truth = softmax(np.tensordot(trust, evidence, 1) + bias)
        joint = truth * confusion.T[labels]
        likelihood = joint.sum(axis=1, keepdims=True)
        posterior = joint / likelihood
        counts = posterior.T @ one_hot + prior_counts
        by_pair = (confusion * counts.sum(axis=1, keepdims=True) - counts) * wrong
        priors = 0.05 * trust @ trust + (np.square(bias - usual_bias).sum() + np.square(pairs).sum()) / 2
        value = priors - np.log(likelihood).sum() - (prior_counts * np.log(confusion)).sum()
        slopes = truth - posterior
        return value, np.r_[
            np.tensordot(evidence, slopes, 2) + 0.1 * trust,
            slopes.sum(axis=0) + bias - usual_bias,
            by_pair.sum(),
            (by_pair + pairs).ravel(),
        ]

    start = np.r_[np.full(views - 1, 0.1), 1.0, usual_bias, np.log(0.2 / (classes - 1)), np.zeros(classes**2)]
    bounds = [(0, None)] * views + [(None, None)] * classes + [(-12, 0)] + [(-10, 10)] * classes**2
    with threadpool_limits(1):  # The products are too small to share.
        # Overlapping classes and confused labels can each explain the votes, so the search starts near both.
        found = [
            optimize.minimize(
                cost,
                np.r_[sureness * start[:views], start[views:]],
                jac=True,
                method="L-BFGS-B",
                bounds=bounds,
                options={"maxiter": 300},
            )
            for sureness in (1, 5)
        ]
    trust, bias, _, confusion = unpacked(min(found, key=lambda one: one.fun).x)
    return trust, bias, confusion
