"""All the predictors together, with one row standing for each set of copies."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from datablame.analyses.diagnoses.labels.copies import RelatedRows
from datablame.analyses.diagnoses.labels.predictors import forest, neighbours, ridge
from datablame.analyses.diagnoses.labels.predictors.sample import Predictor, Sample
from datablame.numerics.arrays import Array
from datablame.progress import expect, track

FOREST = 3
"""The forest's place among the predictors."""


def expected_seconds(row_count: int) -> float:
    return 0.3 + 4e-4 * min(row_count, 15_000) + 1e-5 * row_count


class Ensemble:
    """Arrays that go in and come out have a row for every labelled row, copies included."""

    def __init__(self, features: Array, related: RelatedRows, *, may_train: Array, seed: int) -> None:
        self.features = features
        self._copy_ids = related.copy_ids
        shuffled = np.random.default_rng(seed).permutation(len(features))
        trainable_first = shuffled[np.argsort(~may_train[shuffled], kind="stable")]
        self.representatives = trainable_first[np.unique(self._copy_ids[trainable_first], return_index=True)[1]]
        """For each set of copies, the position of the row that stands for it. The others share its predictions."""
        self.is_train = may_train & (self.representatives[self._copy_ids] == np.arange(len(features)))
        """A mask of the rows whose labels are learned from."""
        self.train_positions = shuffled[self.is_train[shuffled]]
        """The same rows, in a seeded order."""
        has_copies = len(self.representatives) < len(features)
        self._sample = Sample(
            features=features[self.representatives] if has_copies else features,
            groups=np.unique(related.groups[self.representatives], return_inverse=True)[1],
            train_positions=self._copy_ids[self.train_positions],
            seed=seed,
        )
        expect("Finding each row's neighbours", expected_seconds(len(features)))
        self._nearest, mean_distances = neighbours.search(self._sample)
        self.isolation = neighbours.isolation(mean_distances)[self._copy_ids]
        """How far each row lies from its neighbours, on a log scale around 0."""
        self.neighbours = self._nearest
        """Positions of each row's nearest rows, with -1 where there are too few."""
        if has_copies:
            positions = self.representatives.astype(np.int32)[self._nearest]
            self.neighbours = np.where(self._nearest < 0, -1, positions)[self._copy_ids]

    def prepare(self, tree: BaseEstimator, split_labels: Array) -> list[Predictor]:
        """The predictors, smoothest first. The forest is made of `tree`, split on `split_labels` (rows,)."""
        steps: list[Callable[[], Predictor]] = [
            partial(ridge.linear, self._sample),
            partial(ridge.kernel, self._sample, bandwidth=1.0),
            partial(ridge.kernel, self._sample, bandwidth=0.25),
            partial(forest.out_of_bag, self._sample, tree, split_labels[self.representatives]),
            partial(neighbours.mean_label, self._nearest, 10),
            partial(neighbours.mean_label, self._nearest, 40),
        ]
        return [step() for step in track(steps, "Comparing the rows", expected_seconds(len(self.features)))]

    def predict(self, predictors: list[Predictor], labels: Array, weights: Array) -> list[Array]:
        """Each predictor's predictions (rows, outputs), from labels (rows, outputs) and weights (rows,)."""
        labels, weights = labels.take(self.representatives, axis=0), weights[self.representatives]
        seconds = expected_seconds(len(self.features)) / 2
        return [
            predictor(labels, weights).astype(np.float32, copy=False).take(self._copy_ids, axis=0)
            for predictor in track(predictors, "Predicting each label without its row", seconds)
        ]
