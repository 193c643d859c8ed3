"""Linear and kernel ridge regression, with each row left out in closed form and each group in one of ten folds.

Without row i, the prediction is (fitted_i − h_i y_i) / (1 − h_i), where h_i is the row's leverage.
"""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from scipy import linalg
from sklearn.metrics.pairwise import euclidean_distances

from datablame.analyses.diagnoses.labels.predictors.sample import MANY_ROWS, Predictor, Sample
from datablame.numerics.arrays import Array, blocks, squared_norms
from datablame.numerics.kernels import nystroem
from datablame.numerics.threads import on_all_cores

_PENALTIES = 10.0 ** np.arange(-4, 4.1, 0.5)
"""As multiples of a row's mean squared norm."""
_TUNING_ROWS = 4000
_GROUP_FOLDS = 10
_MAX_LEVERAGE = 0.98


class FeatureMap(Protocol):
    def __call__(self, positions: Array) -> Array:
        """The features of these rows."""

    def times(self, positions: Array, coefficients: Array) -> Array:
        """The same times a matrix, which can cost less than forming them."""


@dataclass(frozen=True, eq=False)
class _StoredFeatures:
    features: Array

    def __call__(self, positions: Array) -> Array:
        return self.features.take(positions, axis=0)

    def times(self, positions: Array, coefficients: Array) -> Array:
        return np.asarray(self(positions) @ coefficients)


class _StreamedKernelFeatures:
    """For more rows than can be stored, in single precision throughout."""

    def __init__(self, points: Array, landmarks: Array, *, scale: float, whitening: Array) -> None:
        self._points, self._whitening = points, whitening
        self._centre, self._unit = np.median(landmarks, axis=0), np.float32(np.sqrt(scale))
        landmarks = (landmarks - self._centre) / self._unit
        # −|x − l|² = (x, |x|², 1) · (2l, −1, −|l|²)
        self._right = np.vstack([2 * landmarks.T, np.full(len(landmarks), -1, np.float32), -squared_norms(landmarks)])

    def __call__(self, positions: Array) -> Array:
        return np.asarray(self._kernel(positions) @ self._whitening)

    def times(self, positions: Array, coefficients: Array) -> Array:
        return np.asarray(self._kernel(positions) @ (self._whitening @ coefficients))

    def _kernel(self, positions: Array) -> Array:
        points = (self._points.take(positions, axis=0) - self._centre) / self._unit
        exponents = np.column_stack([points, squared_norms(points), np.ones(len(points), np.float32)]) @ self._right
        # Rounding can pass 0, and values below the lower limit would be denormal and slow.
        return np.asarray(np.exp(exponents.clip(-40, 0, out=exponents), out=exponents))


def linear(sample: Sample) -> Predictor:
    return partial(_predict, sample, _StoredFeatures(sample.features), sample.train_positions)


def kernel(sample: Sample, bandwidth: float) -> Predictor:
    """Ridge on RBF features, by Nyström's method. `bandwidth` multiplies the mean squared distance between rows."""
    row_count = len(sample.features)
    landmarks = sample.features[sample.train_positions[: _landmark_count(row_count)]]
    distances = euclidean_distances(landmarks.astype(float), squared=True)
    scale = float(bandwidth * (distances.mean() or 1.0))
    whitening = nystroem.whitening(np.exp(-distances / scale), least=1e-4).astype(np.float32)

    if row_count > MANY_ROWS:
        streamed = _StreamedKernelFeatures(sample.features, landmarks, scale=scale, whitening=whitening)
        return partial(_predict, sample, streamed, sample.train_positions[:MANY_ROWS])
    features = np.exp(euclidean_distances(sample.features, landmarks, squared=True) / -scale) @ whitening
    return partial(_predict, sample, _StoredFeatures(features), sample.train_positions)


def _landmark_count(row_count: int) -> int:
    if row_count <= 15_000:
        return 1000
    return 500 if row_count <= MANY_ROWS else 200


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
        self._total_weight = self._weights.sum()
        self._label_mean = self._weights @ labels / self._total_weight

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
        weight_shares = self._weights / np.maximum(self._total_weight - self._weights, 1)
        self._mean_shift = (self._label_mean - labels) * weight_shares[:, None]

    def best_penalty(self) -> float:
        """The one with the least leave-one-out error."""
        positions = self._tuning_positions
        rotated = self._tuning_features @ self._eigenvectors
        errors = [self._error(self._left_out(rotated, positions, penalty), positions) for penalty in _PENALTIES]
        return float(_PENALTIES[np.argmin(errors)])

    def leave_one_out(self, penalty: float) -> Array:
        """A row that has no weight is left out already, so it needs no leverage."""
        penalised = self._eigenvalues[:, None] + penalty * self._penalty_unit
        coefficients = (self._eigenvectors @ (self._rotated_cross_moment / penalised)).astype(np.float32)
        intercept = self._label_mean - self._centre @ coefficients
        predictions = np.empty(self._labels.shape, np.result_type(self._labels, self._weights))

        def predict(positions: Array) -> None:
            predictions[positions] = intercept + self._feature_map.times(positions, coefficients)

        def leave_out(positions: Array) -> None:
            predictions[positions] = self._left_out(self._centred(positions) @ self._eigenvectors, positions, penalty)

        on_all_cores(predict, self._in_blocks(np.flatnonzero(self._weights == 0)))
        on_all_cores(leave_out, self._in_blocks(np.flatnonzero(self._weights)))
        # Where the features say nothing, the mean's shift is all that varies, and it would give each label away.
        return np.asarray(predictions - self._mean_shift)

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
        unweighted_leverage = 1 / self._total_weight + np.square(rotated) @ inverse.astype(np.float32)
        leverage = (self._weights[positions] * unweighted_leverage)[:, None]
        left_out = (fitted - leverage * self._labels[positions]) / np.maximum(1 - leverage, 1 - _MAX_LEVERAGE)
        # Near a leverage of 1, rounding would let the row's label through.
        predictions = np.where(leverage < _MAX_LEVERAGE, left_out, self._label_mean + self._mean_shift[positions])
        return np.asarray(predictions)

    def _moments(self, positions: Array) -> tuple[Array, Array]:
        """X'WX and X'Wy over these rows, both centred."""

        def of_block(block: Array) -> tuple[Array, Array]:
            root_weights = np.sqrt(self._weights[block, None])
            features = self._centred(block) * root_weights
            return features.T @ features, features.T @ ((self._labels[block] - self._label_mean) * root_weights)

        width = len(self._centre)
        gram, cross_moment = np.zeros((width, width)), np.zeros((width, len(self._label_mean)))
        for block_gram, block_cross_moment in on_all_cores(of_block, self._in_blocks(positions)):
            gram += block_gram
            cross_moment += block_cross_moment
        return gram, cross_moment

    def _error(self, predictions: Array, positions: Array) -> float:
        return float(self._weights[positions] @ np.square(predictions - self._labels[positions]).sum(axis=1))

    def _centred(self, positions: Array) -> Array:
        return np.asarray(self._feature_map(positions) - self._centre)

    def _in_blocks(self, positions: Array) -> list[Array]:
        return [positions[block] for block in blocks(len(positions), len(self._centre))]
