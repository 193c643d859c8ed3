"""Linear and kernel ridge regression, with each row left out in closed form and each group in one of ten folds.

Without row i, the prediction is (fitted_i − h_i y_i) / (1 − h_i), where h_i is the row's leverage.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import linalg
from sklearn.metrics.pairwise import euclidean_distances

from datablame.analyses.diagnoses.labels.predictors import MOST_TEACHERS, Predictor, Sample, squared_distances_to
from datablame.numerics.arrays import Array, blocks
from datablame.numerics.threads import on_all_cores

_PENALTIES = 10.0 ** np.arange(-4, 4.1, 0.5)
"""As multiples of a row's mean squared norm."""
_TUNING_ROWS, _GROUP_FOLDS = 2000, 10
"""The rows that choose a penalty from a coarse grid; and folds for groups, which cost a solve each."""
_MAX_LEVERAGE = 0.98
"""Nearer to 1, rounding would let the row's label through."""
_LANDMARKS_A_COLUMN, _FEWEST_LANDMARKS, _MOST_KERNEL_CELLS = 2.5, 200, 10_000_000
"""The cost is cubic in the landmarks. In `benchmarks/labels.py`, only the texts' 384 columns gain from many, so a row's
zeros do not count as columns."""


def linear(sample: Sample) -> Predictor:
    identity = np.eye(sample.features.shape[1])
    return lambda labels, weights: _Ridge(sample, np.asarray, identity, labels, weights).predictions()


def kernel(sample: Sample, bandwidth: float) -> Predictor:
    """Ridge on RBF features, by Nyström's method. `bandwidth` multiplies the mean squared distance between rows."""
    row_count, width = len(sample.features), np.count_nonzero(sample.features[:1000], axis=1).mean()
    count = max(min(int(_LANDMARKS_A_COLUMN * width), _MOST_KERNEL_CELLS // row_count), _FEWEST_LANDMARKS)
    landmarks = sample.features[sample.train_positions[:count]]
    among, to_landmarks = euclidean_distances(landmarks.astype(float), squared=True), squared_distances_to(landmarks)
    scale = float(bandwidth * (among.mean() or 1.0))
    norm = np.exp(-among / scale) + 1e-4 * np.eye(len(among))  # Landmarks may coincide.

    def basis(points: Array) -> Array:
        exponents = to_landmarks(points) / -scale
        return np.asarray(np.exp(exponents.clip(-40, 0, out=exponents), out=exponents))  # Denormals are slow.

    return lambda labels, weights: _Ridge(sample, basis, norm, labels, weights).predictions()


class _Ridge:
    """One weighted problem in the functions of `basis`, with the penalty βᵀ `norm` β. Diagonalised, any is cheap."""

    def __init__(
        self, sample: Sample, basis: Callable[[Array], Array], norm: Array, labels: Array, weights: Array
    ) -> None:
        self._sample, self._basis, self._norm, self._labels = sample, basis, norm, labels
        teachers = sample.train_positions[:MOST_TEACHERS]
        self._weights = weights * np.bincount(teachers, minlength=len(weights))
        self._total_weight, self._tuning = self._weights.sum(), teachers[:_TUNING_ROWS]
        self._label_mean = self._weights @ labels / self._total_weight
        tuning_weights = self._weights[self._tuning] + 1e-9
        self._centre = np.average(basis(sample.features[self._tuning]), 0, tuning_weights).astype(np.float32)

        self._gram, self._cross_moment = self._moments(teachers)
        self._eigenvalues, vectors = linalg.eigh(self._gram, norm)
        self._vectors, self._rotated_moment = vectors.astype(np.float32), vectors.T @ self._cross_moment
        self._penalties = _PENALTIES * (max(self._eigenvalues.sum(), 0) / self._total_weight or 1.0)

    def predictions(self) -> Array:
        """At the penalty with the least leave-one-out error."""
        best = int(np.argmin([self._error(one, self._tuning) for one in self._left_out(self._tuning, self._penalties)]))
        if self._sample.group_count == len(self._labels):
            return self._leave_one_out(self._penalties[best])
        # Within a group, rows predict each other, which favours too small a penalty. So the folds try larger ones too.
        return self._leave_folds_out(self._penalties[best::2])

    def _leave_one_out(self, penalty: float) -> Array:
        coefficients = self._vectors @ (self._rotated_moment / (self._eigenvalues[:, None] + penalty)).astype(
            np.float32
        )
        predictions = np.empty(self._labels.shape)

        def predict(positions: Array) -> None:
            """A row that has no weight is left out already, so it needs no leverage."""
            predictions[positions] = self._label_mean + self._centred(positions) @ coefficients

        def leave_out(positions: Array) -> None:
            [left_out] = self._left_out(positions, [penalty])
            # Where the features say nothing, the mean's shift is all that varies, and it would give each label away.
            predictions[positions] = left_out - self._mean_shift(positions)

        on_all_cores(predict, self._in_blocks(np.flatnonzero(self._weights == 0)))
        on_all_cores(leave_out, self._in_blocks(np.flatnonzero(self._weights)))
        return predictions

    def _leave_folds_out(self, penalties: Array) -> Array:
        """Out-of-fold predictions, at the best of the penalties."""
        sample = self._sample
        folds = np.random.default_rng(sample.seed).permutation(sample.group_count)[sample.groups] % _GROUP_FOLDS
        predictions = np.empty((len(penalties), *self._labels.shape), np.float32)

        def leave_out(fold: int) -> None:
            in_fold = np.flatnonzero(folds == fold)
            gram, cross_moment = self._moments(in_fold[self._weights[in_fold] > 0])
            eigenvalues, vectors = linalg.eigh(self._gram - gram, self._norm)
            penalised = eigenvalues[:, None] + penalties[:, None, None]
            coefficients = vectors @ (vectors.T @ (self._cross_moment - cross_moment) / penalised)
            for positions in self._in_blocks(in_fold):
                predictions[:, positions] = self._label_mean + self._centred(positions) @ coefficients

        on_all_cores(leave_out, np.unique(folds).tolist())
        return np.asarray(min(predictions, key=lambda candidate: self._error(candidate, np.arange(len(folds)))))

    def _left_out(self, positions: Array, penalties: Sequence[float] | Array) -> Iterator[Array]:
        """For each penalty, each of these rows as predicted without it."""
        rotated, labels = self._centred(positions) @ self._vectors, self._labels[positions]
        squares, mean_of_others = np.square(rotated), self._label_mean + self._mean_shift(positions)
        for penalty in penalties:
            inverse = (1 / (self._eigenvalues.clip(0) + penalty)).astype(np.float32)
            fitted = self._label_mean + rotated @ (self._rotated_moment * inverse[:, None]).astype(np.float32)
            leverage = (self._weights[positions] * (1 / self._total_weight + squares @ inverse))[:, None]
            left_out = (fitted - leverage * labels) / np.maximum(1 - leverage, 1 - _MAX_LEVERAGE)
            yield np.where(leverage < _MAX_LEVERAGE, left_out, mean_of_others)

    def _mean_shift(self, positions: Array) -> Array:
        """Leaving a row out moves the mean this far away from its label."""
        weights = self._weights[positions, None]
        shares = weights / np.maximum(self._total_weight - weights, 1)
        return np.asarray((self._label_mean - self._labels[positions]) * shares)

    def _moments(self, positions: Array) -> tuple[Array, Array]:
        """X'WX and X'Wy over these rows, both centred, in double precision."""

        def of_block(block: Array) -> Array:
            root_weights = np.sqrt(self._weights[block, None], dtype=float)
            features, labels = self._centred(block) * root_weights, self._labels[block] - self._label_mean
            return np.hstack([features.T @ features, features.T @ (labels * root_weights)])

        both = sum(on_all_cores(of_block, self._in_blocks(positions) or [positions]))
        gram, cross_moment = np.hsplit(both, [len(self._norm)])
        return gram, cross_moment

    def _error(self, predictions: Array, positions: Array) -> float:
        return float((self._weights[positions] @ np.square(predictions - self._labels[positions])).sum())

    def _centred(self, positions: Array) -> Array:
        return np.asarray(self._basis(self._sample.features.take(positions, axis=0)) - self._centre)

    def _in_blocks(self, positions: Array) -> list[Array]:
        return [positions[block] for block in blocks(len(positions), 4 * len(self._norm), 2 * len(self._norm))]
