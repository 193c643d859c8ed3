"""Linear and kernel ridge regression, with each row left out in closed form and each group in one of ten folds.

Without row i, the prediction is (fitted_i − h_i y_i) / (1 − h_i), where h_i is the row's leverage.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg
from sklearn.metrics.pairwise import euclidean_distances

from datablame.analyses.labels.predictors.sample import Predictor, Sample
from datablame.numerics.arrays import Array, blocks

FeatureMap = Callable[[Array], Array]
"""From row positions to their features."""

_PENALTIES = 10.0 ** np.arange(-4, 4.1, 0.5)
"""As multiples of a row's mean squared norm."""
_TUNING_ROWS = 4000
_KERNEL_ROWS = 50_000
_GROUP_FOLDS = 10
_MAX_LEVERAGE = 0.98


def linear(sample: Sample) -> Predictor:
    return partial(_predict, sample, sample.features.__getitem__, sample.train_positions)


def kernel(sample: Sample, bandwidth: float) -> Predictor:
    """Ridge on RBF features, by Nyström's method. `bandwidth` multiplies the mean squared distance between rows."""
    row_count = len(sample.features)
    landmarks = sample.features[sample.train_positions[: _landmark_count(row_count)]]
    distances = euclidean_distances(landmarks.astype(float), squared=True)
    scale = float(bandwidth * (distances.mean() or 1.0))
    eigenvalues, eigenvectors = linalg.eigh(np.exp(-distances / scale), driver="evd")
    is_kept = eigenvalues > 1e-4
    whitening = (eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])).astype(np.float32)

    def feature_map(positions: Array) -> Array:
        distances = euclidean_distances(sample.features[positions], landmarks, squared=True)
        return np.asarray(np.exp(distances / -scale) @ whitening)

    if row_count > _KERNEL_ROWS:
        return partial(_predict, sample, feature_map, sample.train_positions[:_KERNEL_ROWS])
    return partial(_predict, sample, feature_map(np.arange(row_count)).__getitem__, sample.train_positions)


def _landmark_count(row_count: int) -> int:
    if row_count <= 15_000:
        return 1000
    return 500 if row_count <= _KERNEL_ROWS else 200


def _predict(sample: Sample, feature_map: FeatureMap, train_positions: Array, labels: Array, weights: Array) -> Array:
    ridge = _Ridge(feature_map, train_positions=train_positions, labels=labels, weights=weights)
    penalty = ridge.best_penalty()
    if not sample.is_grouped:
        return ridge.leave_one_out(penalty)
    folds = np.random.default_rng(sample.seed).permutation(sample.group_count)[sample.groups] % _GROUP_FOLDS
    # Within a group, rows predict each other, which favours too small a penalty. So the folds try larger ones too.
    return ridge.leave_folds_out(folds, penalties=_PENALTIES[penalty <= _PENALTIES][::2])


class _Ridge:
    """One weighted problem, with its Gram matrix diagonalised so that any penalty is cheap."""

    def __init__(self, feature_map: FeatureMap, *, train_positions: Array, labels: Array, weights: Array) -> None:
        self._feature_map = feature_map
        self._labels = labels
        self._weights = weights * np.bincount(train_positions, minlength=len(weights))
        self._label_mean = self._weights @ labels / self._weights.sum()

        self._tuning_positions = train_positions[:_TUNING_ROWS]
        features = feature_map(self._tuning_positions)
        self._centre = np.average(features, 0, self._weights[self._tuning_positions] + 1e-9).astype(np.float32)
        self._tuning_features = features - self._centre
        self._penalty_unit = float(np.square(self._tuning_features).sum(axis=1).mean()) or 1.0

        self._gram, self._cross_moment = self._moments(train_positions)
        self._eigenvalues, eigenvectors = linalg.eigh(self._gram, driver="evd")
        self._rotated_cross_moment = eigenvectors.T @ self._cross_moment
        self._eigenvectors = eigenvectors.astype(np.float32)

        # Leaving a row out moves the mean this far away from its label.
        weight_shares = self._weights / np.maximum(self._weights.sum() - self._weights, 1)
        self._mean_shift = (self._label_mean - labels) * weight_shares[:, None]

    def best_penalty(self) -> float:
        """The one with the least leave-one-out error."""
        positions = self._tuning_positions
        rotated = self._tuning_features @ self._eigenvectors
        errors = [self._error(self._left_out(rotated, positions, penalty), positions) for penalty in _PENALTIES]
        return float(_PENALTIES[np.argmin(errors)])

    def leave_one_out(self, penalty: float) -> Array:
        predictions = [
            self._left_out(self._centred(positions) @ self._eigenvectors, positions, penalty)
            for positions in self._in_blocks(np.arange(len(self._labels)))
        ]
        # Where the features say nothing, the mean's shift is all that varies, and it would give each label away.
        return np.asarray(np.concatenate(predictions) - self._mean_shift)

    def leave_folds_out(self, folds: Array, penalties: Array) -> Array:
        """Out-of-fold predictions, at the best of the penalties."""
        predictions = np.empty((len(penalties), *self._labels.shape), np.float32)
        for fold in np.unique(folds):
            in_fold = np.flatnonzero(folds == fold)
            fold_gram, fold_cross_moment = self._moments(in_fold[self._weights[in_fold] > 0])
            eigenvalues, eigenvectors = linalg.eigh(self._gram - fold_gram, driver="evd")
            penalised = eigenvalues[:, None] + penalties[:, None, None] * self._penalty_unit
            coefficients = eigenvectors @ (eigenvectors.T @ (self._cross_moment - fold_cross_moment) / penalised)
            for positions in self._in_blocks(in_fold):
                predictions[:, positions] = self._label_mean + self._centred(positions) @ coefficients
        errors = [self._error(candidate, np.arange(len(folds))) for candidate in predictions]
        return np.asarray(predictions[np.argmin(errors)])

    def _left_out(self, rotated: Array, positions: Array, penalty: float) -> Array:
        """`rotated` has these rows' centred features in the eigenbasis."""
        inverse = 1 / (self._eigenvalues + penalty * self._penalty_unit)
        fitted = self._label_mean + rotated @ (self._rotated_cross_moment * inverse[:, None]).astype(np.float32)
        unweighted_leverage = 1 / self._weights.sum() + np.square(rotated) @ inverse.astype(np.float32)
        leverage = (self._weights[positions] * unweighted_leverage)[:, None]
        left_out = (fitted - leverage * self._labels[positions]) / np.maximum(1 - leverage, 1 - _MAX_LEVERAGE)
        # Near a leverage of 1, rounding would let the row's label through.
        predictions = np.where(leverage < _MAX_LEVERAGE, left_out, self._label_mean + self._mean_shift[positions])
        return np.asarray(predictions)

    def _moments(self, positions: Array) -> tuple[Array, Array]:
        """X'WX and X'Wy over these rows, both centred."""
        width = len(self._centre)
        gram, cross_moment = np.zeros((width, width)), np.zeros((width, len(self._label_mean)))
        for block in self._in_blocks(positions):
            root_weights = np.sqrt(self._weights[block, None])
            features = self._centred(block) * root_weights
            gram += features.T @ features
            cross_moment += features.T @ ((self._labels[block] - self._label_mean) * root_weights)
        return gram, cross_moment

    def _error(self, predictions: Array, positions: Array) -> float:
        return float(self._weights[positions] @ np.square(predictions - self._labels[positions]).sum(axis=1))

    def _centred(self, positions: Array) -> Array:
        return np.asarray(self._feature_map(positions) - self._centre)

    def _in_blocks(self, positions: Array) -> list[Array]:
        return [positions[block] for block in blocks(len(positions), len(self._centre))]
