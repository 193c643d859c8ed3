"""Predictions of each row that are made without that row and without its group.

A view is prepared once, and then asked with `answers` (rows, outputs) and a weight for each row, so that it can be
asked again without the suspects. Answers are one-hot classes, or one number. Every view learns from a bounded
sample, or in one streamed pass, so its cost grows in step with the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import joblib
import numpy as np
from scipy import linalg, sparse
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import NearestNeighbors
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from datablame.numerics.arrays import Array, blocks

View = Callable[[Array, Array], Array]

_MOST_NEIGHBOURS = 40
_TREES = 100
_PENALTIES = 10.0 ** np.arange(-4, 4.1, 0.5)
_GROUP_FOLDS = 10


@dataclass(frozen=True, eq=False)
class Ground:
    points: Array
    units: Array
    """Rows of one unit never vote on each other."""
    voters: Array
    """Places of the rows that may vote, in a seeded order."""
    seed: int

    @property
    def is_grouped(self) -> bool:
        return bool(self.units.max() + 1 < len(self.units))


def linear(ground: Ground) -> View:
    return partial(_ridge, ground, lambda rows: ground.points[rows], len(ground.voters))


def kernel(ground: Ground, width: float) -> View:
    """Ridge on RBF features, by Nyström's method. `width` multiplies the mean squared distance."""
    count = len(ground.points)
    landmarks = ground.points[ground.voters[: 1000 if count <= 15_000 else 500 if count <= 50_000 else 200]]
    between = euclidean_distances(landmarks.astype(float), squared=True)
    scale = width * (between.mean() or 1.0)
    values, vectors = linalg.eigh(np.exp(-between / scale), driver="evd")
    kept = values > 1e-4
    whiten = (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)

    def features(rows: slice | Array) -> Array:
        return np.asarray(
            np.exp(euclidean_distances(ground.points[rows], landmarks, squared=True) / -float(scale)) @ whiten
        )

    held = features(slice(None)) if count <= 50_000 else None
    return partial(_ridge, ground, features if held is None else held.__getitem__, 50_000)


def _ridge(ground: Ground, features: Callable[[Array], Array], most: int, answers: Array, weights: Array) -> Array:
    """Leave-one-out in closed form, at the penalty where it errs least. Groups are left out in folds."""
    used = ground.voters[:most]
    weights = weights * np.bincount(used, minlength=len(weights))
    sample = features(used[:4000])
    middle, mean = (
        np.average(sample, 0, weights[used[:4000]] + 1e-9).astype(np.float32),
        weights @ answers / weights.sum(),
    )
    size = float(np.square(sample - middle).sum(axis=1).mean()) or 1.0

    def moments(rows: Array) -> tuple[Array, Array]:
        gram, pull = np.zeros((len(middle),) * 2), np.zeros((len(middle), len(mean)))
        for part in blocks(len(rows), len(middle)):
            root = np.sqrt(weights[rows[part], None])
            x = (features(rows[part]) - middle) * root
            gram, pull = gram + x.T @ x, pull + x.T @ ((answers[rows[part]] - mean) * root)
        return gram, pull

    gram, pull = moments(used)
    values, vectors = linalg.eigh(gram, driver="evd")
    turned, vectors = vectors.T @ pull, vectors.astype(np.float32)

    # Leaving a row out moves the mean this far away from its answer.
    drift = (mean - answers) * (weights / np.maximum(weights.sum() - weights, 1))[:, None]

    def left_out(x: Array, rows: Array, penalty: float) -> Array:
        inverse = 1 / (values + penalty * size)
        fitted = mean + x @ (turned * inverse[:, None]).astype(np.float32)
        leverage = (weights[rows] * (1 / weights.sum() + np.square(x) @ inverse.astype(np.float32)))[:, None]
        without = (fitted - leverage * answers[rows]) / np.maximum(1 - leverage, 0.02)
        # Near a leverage of 1, rounding would let the row's own answer through.
        return np.asarray(np.where(leverage < 0.98, without, mean + drift[rows]))

    tried, x = used[:4000], (sample - middle) @ vectors
    errors = [weights[tried] @ np.square(left_out(x, tried, one) - answers[tried]).sum(axis=1) for one in _PENALTIES]
    penalty, everyone = float(_PENALTIES[np.argmin(errors)]), np.arange(len(answers))
    if not ground.is_grouped:
        parts = [everyone[part] for part in blocks(len(answers), len(middle))]
        predicted = np.concatenate([left_out((features(rows) - middle) @ vectors, rows, penalty) for rows in parts])
        # Where the features say nothing, the drift is all that varies, and it would give each answer away.
        return np.asarray(predicted - drift)
    folds = np.random.default_rng(ground.seed).permutation(ground.units.max() + 1)[ground.units] % _GROUP_FOLDS
    # Within a group, rows predict each other, which would favour too small a penalty. So the folds choose it.
    penalties = _PENALTIES[penalty <= _PENALTIES][::2]
    found = np.empty((len(penalties), *answers.shape), np.float32)
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        own_gram, own_pull = moments(rows[weights[rows] > 0])
        values, vectors = linalg.eigh(gram - own_gram, driver="evd")
        solved = vectors @ (vectors.T @ (pull - own_pull) / (values[:, None] + penalties[:, None, None] * size))
        for part in blocks(len(rows), len(middle)):
            found[:, rows[part]] = mean + (features(rows[part]) - middle) @ solved
    return np.asarray(min(found, key=lambda one: weights @ np.square(one - answers).sum(axis=1)))


def nearest(ground: Ground) -> Array:
    """Each row's nearest voters from other units, (rows, up to 40), with -1 where there are too few."""
    count = len(ground.points)
    voters = ground.voters[: int(np.clip(3e8 / count, 2000, 20_000))]
    spare = min(int(np.bincount(ground.units[voters]).max()), 200)
    asked = min(_MOST_NEIGHBOURS + spare, len(voters))
    search = NearestNeighbors(n_neighbors=asked, algorithm="brute").fit(ground.points[voters])
    found = np.empty((count, min(asked, _MOST_NEIGHBOURS)), np.int32)
    for rows in blocks(count, asked):
        near = voters[search.kneighbors(ground.points[rows], return_distance=False)]
        near[ground.units[near] == ground.units[rows, None]] = -1
        order = np.argsort(near < 0, axis=1, kind="stable")[:, :_MOST_NEIGHBOURS]
        found[rows] = np.take_along_axis(near, order, axis=1)
    return found


def neighbours(near: Array, count: int) -> View:
    def vote(answers: Array, weights: Array) -> Array:
        weighted = np.c_[answers * weights[:, None], weights]
        weighted = np.r_[weighted, 0 * weighted[:1]]
        return _shrunk(reduce(np.add, (weighted[column] for column in near[:, :count].T)), answers, weights, 0.5)

    return vote


def forest(ground: Ground, labels: Array) -> View:
    """Out-of-bag votes, with units drawn whole. The splits stay as the given labels made them."""
    count, width = ground.points.shape
    trees, is_wide = (_TREES if count <= 50_000 else 30), width > 200 and count > 2000
    numbers = labels.dtype.kind == "f"

    def grow(number: int) -> tuple[Array, Array]:
        random = np.random.default_rng([ground.seed, number])
        share = min(0.63, (3000 if is_wide else 8000) / len(ground.voters))
        drawn = random.random(ground.units.max() + 1) < share
        bag = ground.voters[drawn[ground.units[ground.voters]]]
        bag = bag if len(bag) else ground.voters[:1]
        tree = (DecisionTreeRegressor if numbers else DecisionTreeClassifier)(
            splitter="random" if is_wide else "best",
            max_features=0.4 if numbers and not is_wide else "sqrt",
            min_samples_leaf=3 if count > 100 else 1,
            random_state=int(random.integers(2**31)),
        )
        leaves = (
            tree.fit(ground.points[bag], labels[bag])
            .apply(ground.points, check_input=False)
            .astype(np.int16 if tree.tree_.node_count < 2**15 else np.int32)
        )
        return bag, leaves

    grown = joblib.Parallel(-1, prefer="threads")(joblib.delayed(grow)(number) for number in range(trees))

    def vote(answers: Array, weights: Array) -> Array:
        total = np.zeros((count, answers.shape[1] + 1), np.float32)
        for bag, leaves in grown:
            members = sparse.csr_matrix(
                (weights[bag], (leaves[bag], np.arange(len(bag)))), (int(leaves.max()) + 1, len(bag))
            )
            sums = members @ np.c_[answers[bag], np.ones(len(bag))]
            votes = (sums / (sums[:, -1:] + 0.5)).astype(np.float32)[leaves]
            votes[np.isin(ground.units, ground.units[bag], kind="table") if ground.is_grouped else bag] = 0
            total += votes
        return _shrunk(total, answers, weights, 0.01)

    return vote


def _shrunk(sums: Array, answers: Array, weights: Array, prior: float) -> Array:
    """From weighted sums with the weight last, a mean that falls back on the overall one."""
    return np.asarray((sums[:, :-1] + prior * (weights @ answers) / weights.sum()) / (sums[:, -1:] + prior))
