"""How to weight several predictors, and how well they predict labels that they never saw."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from datablame.numerics.arrays import Array

_CHI_SQUARED_THRESHOLD = 10.0
_CLEAR_R_SQUARED = 0.15


@dataclass(frozen=True)
class Skill:
    r_squared: float
    sample_size: float

    @property
    def beats_chance(self) -> bool:
        """By a likelihood-ratio test against always predicting the mean."""
        return bool(-self.sample_size * np.log(max(1 - self.r_squared, 1e-6)) > _CHI_SQUARED_THRESHOLD)

    @property
    def is_clear(self) -> bool:
        return self.beats_chance and self.r_squared > _CLEAR_R_SQUARED


def stacking_weights(predictions: list[Array], labels: Array, weights: Array) -> Array:
    """One weight for each predictor, by non-negative least squares. Predictions and labels are (rows, outputs)."""
    root_weights = np.sqrt(weights)[:, None]
    design = np.column_stack([(prediction * root_weights).ravel() for prediction in predictions]).astype(float)
    return np.asarray(optimize.nnls(design, (labels * root_weights).ravel().astype(float), maxiter=1000)[0])


def best_r_squared(predictions: list[Array], labels: Array, weights: Array) -> float:
    """The share of the labels' variance that the best single predictor explains."""
    variance = weights @ np.square(labels - np.average(labels, 0, weights)).sum(axis=1)
    least_error = min(weights @ np.square(prediction - labels).sum(axis=1) for prediction in predictions)
    return float(1 - least_error / variance) if variance > 1e-9 else 0.0
