"""All the predictors together, with one row standing for each set of copies; their blend, and their skill."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import optimize
from sklearn.base import BaseEstimator

from datablame.analyses.diagnoses.labels import predictors, ridge
from datablame.analyses.diagnoses.labels.copies import RelatedRows
from datablame.analyses.diagnoses.labels.predictors import Predictor, Sample
from datablame.numerics.arrays import Array
from datablame.progress import expect, track

FOREST = 3
"""The forest's place among the predictors."""


def expected_seconds(row_count: int) -> float:
    return 0.2 + 1e-4 * min(row_count, 15_000) + 1e-5 * row_count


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
        self._nearest, mean_distances = predictors.neighbours(self._sample)
        logs = np.log(mean_distances + (0.1 * mean_distances.mean() or 1.0))
        self.isolation = np.clip(logs - logs.mean(), -2, 2)[self._copy_ids]
        """How unusual each row is: the log of its distance from its neighbours over the typical one, from -2 to 2."""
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
            partial(predictors.forest, self._sample, tree, split_labels[self.representatives]),
            partial(predictors.mean_label, self._nearest, 10),
            partial(predictors.mean_label, self._nearest, 40),
        ]
        return [step() for step in track(steps, "Comparing the rows", expected_seconds(len(self.features)))]

    def predict(self, prepared: list[Predictor], labels: Array, weights: Array) -> list[Array]:
        """Each predictor's predictions (rows, outputs), from labels (rows, outputs) and weights (rows,)."""
        labels, weights = labels.take(self.representatives, axis=0), weights[self.representatives]
        seconds = expected_seconds(len(self.features)) / 2
        return [
            predictor(labels, weights).astype(np.float32, copy=False).take(self._copy_ids, axis=0)
            for predictor in track(prepared, "Predicting each label without its row", seconds)
        ]


def stacking_weights(predictions: list[Array], labels: Array, weights: Array) -> Array:
    """One weight for each predictor, by non-negative least squares. Predictions and labels are (rows, outputs)."""
    root_weights = np.sqrt(weights)[:, None]
    design = np.column_stack([(prediction * root_weights).ravel() for prediction in predictions]).astype(float)
    return np.asarray(optimize.nnls(design, (labels * root_weights).ravel().astype(float), maxiter=1000)[0])


def skill(predictions: list[Array], labels: Array, weights: Array, sample_size: float) -> float:
    """The share of the labels' variance that the best predictor explains, or 0 unless that clearly beats the mean."""
    variance = (weights @ np.square(labels - weights @ labels / weights.sum())).sum()
    least_error = min((weights @ np.square(prediction - labels)).sum() for prediction in predictions)
    if variance <= 1e-9:
        return 0.0
    chi_squared = -sample_size * np.log(max(least_error / variance, 1e-6))
    return float(1 - least_error / variance) if chi_squared > 10 else 0.0  # By chance one time in 600.
