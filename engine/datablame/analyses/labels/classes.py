"""From several views of each row to the chance that its class is wrong.

The true class has the chance q = softmax(Σ_v a_v F_v + b), where F_v is view v's vote and a_v ≥ 0. A row of class k
is labelled j with the chance T_kj. All of a, b and T maximise the likelihood of the given labels, Σ_i log (q_i T)_y,
under weak priors that favour right labels and confusions that are alike. Bayes' rule then gives each row's true class.

That likelihood cannot tell wrong labels from classes that overlap, or from features that say nothing. So the chances
are scaled by the evidence for mistakes, and labels of a class that the views do not recognise are not judged.

Mistakes that follow the features, so that similar rows share them, look like overlapping classes. The ranking
survives that, but the chances and their sum come out too low.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special
from threadpoolctl import threadpool_limits

from datablame.analyses.labels import evidence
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
    judged: Array
    """Whether the features say enough to judge this row's label."""


def judge(votes: list[Array], labels: Array, voters: Array, points: Array) -> Verdicts:
    """`votes` are each (rows, classes), the smoothest view first. Only the `voters`' labels are learned from."""
    count, classes = votes[0].shape
    used = voters[: max(_FITTED_CELLS // classes, 5000)]
    used_votes, weights = [vote[used] for vote in votes], np.ones(len(used))
    one_hot = (labels[used, None] == np.arange(classes)).astype(float)
    shares = evidence.blend(used_votes, one_hot, weights)

    def stacked(rows: slice | Array) -> Array:
        each = np.stack([vote[rows] for vote in votes])
        return np.concatenate([each, np.log(np.clip(np.tensordot(shares, each, 1), 0.02, 1))[None]])

    sample = stacked(used)
    middle = sample.mean(axis=1, keepdims=True)
    spread = (sample - middle).std(axis=(1, 2), keepdims=True) + 0.01
    trust, bias, confusion = _fit((sample - middle) / spread, labels[used])

    def logits(seen: Array) -> Array:
        return np.asarray(np.tensordot(trust, (seen - middle) / spread, 1) + bias)

    found = []
    for rows in blocks(count, classes * len(votes)):
        seen, own = stacked(rows), (np.arange(rows.stop - rows.start), labels[rows])
        joint = logits(seen) + np.log(confusion.T[labels[rows]])
        given, joint[own] = joint[own].copy(), -np.inf
        other = joint.argmax(axis=1)
        found.append((special.expit(special.logsumexp(joint, axis=1) - given), other, np.exp(seen[-1][own[0], other])))
    chance, suggested, departure = map(np.concatenate, zip(*found, strict=True))

    # A flexible view flattens its votes inside a class, which makes overlap look like mistakes.
    smoothest = evidence.smoothest(used_votes, labels[used])
    joint = softmax(logits(sample)) * confusion.T[labels[used]]
    belief = evidence.belief_in_mistakes(smoothest, labels=labels[used], joint=joint, points=points[used])
    # A few rare rows that happen to lie together can explain much of the variance, so they limit the sample's size.
    rare_rows = len(used) - one_hot.sum(axis=0).max()
    skill = evidence.skill(used_votes, one_hot, weights, rows=min(len(used), 4 * rare_rows))
    recognised = evidence.recognised(np.mean(used_votes, axis=0), labels[used])
    can_judge = recognised.sum() > 1 and (skill.is_clear or (skill.beats_chance and belief > 0.9))
    judged = recognised[labels] & can_judge
    chance = chance * np.where(judged, max(belief, evidence.UNJUDGED), evidence.UNJUDGED)
    return Verdicts(chance=chance, suggested=suggested, departure=departure, judged=judged)


def _fit(votes: Array, labels: Array) -> tuple[Array, Array, Array]:
    views, count, classes = votes.shape
    wrong, one_hot = 1 - np.eye(classes), (labels[:, None] == np.arange(classes)).astype(float)
    prior_counts = 2 * np.eye(classes) + wrong * 0.5 / (classes - 1)
    usual_bias = np.log((one_hot.sum(axis=0) + 0.5) / count)

    def unpacked(values: Array) -> tuple[Array, Array, Array, Array]:
        trust, bias, level, pairs = np.split(values, np.cumsum([views, classes, 1]))
        pairs = pairs.reshape(classes, classes)
        return trust, bias, pairs, softmax((level + pairs) * wrong)

    def cost(values: Array) -> tuple[float, Array]:
        trust, bias, pairs, confusion = unpacked(values)
        truth = softmax(np.tensordot(trust, votes, 1) + bias)
        joint = truth * confusion.T[labels]
        likelihood = joint.sum(axis=1, keepdims=True)
        posterior = joint / likelihood
        counts = posterior.T @ one_hot + prior_counts
        by_pair = (confusion * counts.sum(axis=1, keepdims=True) - counts) * wrong
        priors = 0.05 * trust @ trust + (np.square(bias - usual_bias).sum() + np.square(pairs).sum()) / 2
        value = priors - np.log(likelihood).sum() - (prior_counts * np.log(confusion)).sum()
        slopes = truth - posterior
        return value, np.r_[
            np.tensordot(votes, slopes, 2) + 0.1 * trust,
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
