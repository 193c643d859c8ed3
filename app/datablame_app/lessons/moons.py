"""Two classes in the plane, and a classifier that is really fitted again whenever a lesson changes its rows."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from datablame import Study
from datablame.plots.style import Array

TRAIN_ROWS = 60
_TEST_ROWS = 12
_GRID_X = np.linspace(-2, 2, 45)
_GRID_Y = np.linspace(-1.4, 1.4, 33)


class Moons:
    def __init__(self, *, trees: bool) -> None:
        features, labels = make_moons(TRAIN_ROWS + _TEST_ROWS, noise=0.3, random_state=3)
        features -= features.mean(axis=0)
        self.train = features[:TRAIN_ROWS], labels[:TRAIN_ROWS]
        self.test = features[TRAIN_ROWS:], labels[TRAIN_ROWS:]
        if trees:
            self.model = GradientBoostingClassifier(n_estimators=30, max_depth=2, random_state=0)
        else:
            head = LogisticRegression(C=3.0, solver="newton-cholesky", tol=1e-10)
            self.model = make_pipeline(PolynomialFeatures(3, include_bias=False), head)
        self.study = Study(self.model.fit(*self.train), self.train, self.test)

    @cached_property
    def hardest_target(self) -> int:
        return int(self.study.predictions()["loss"].idxmax())

    def can_remove(self, positions: Sequence[int]) -> bool:
        """Whether two training rows of each class would stay."""
        return bool(np.bincount(np.delete(self.train[1], list(positions)), minlength=2).min() >= 2)

    def refit_without(self, positions: Sequence[int]) -> Any:
        kept = ~np.isin(np.arange(TRAIN_ROWS), positions)
        return clone(self.model).fit(self.train[0][kept], self.train[1][kept])

    def true_class_probability(self, model: Any, target: int) -> float:
        return float(model.predict_proba(self.test[0][[target]])[0, self.test[1][target]])

    def loss_by_weight(self, row: int, target: int, weights: Array) -> Array:
        """The target's log loss after fitting the linear model with each of these weights on one training row."""
        losses = []
        for weight in weights:
            sample_weight = np.where(np.arange(TRAIN_ROWS) == row, weight, 1.0)
            model = clone(self.model).fit(*self.train, logisticregression__sample_weight=sample_weight)
            losses.append(-np.log(self.true_class_probability(model, target)))
        return np.array(losses)


@lru_cache
def shared_moons(*, trees: bool) -> Moons:
    return Moons(trees=trees)


def probability_grid(model: Any) -> pd.DataFrame:
    """The probability of the second class, by y and x."""
    x, y = np.meshgrid(_GRID_X, _GRID_Y)
    probabilities = model.predict_proba(np.c_[x.ravel(), y.ravel()])[:, 1]
    return pd.DataFrame(probabilities.reshape(x.shape), index=_GRID_Y, columns=_GRID_X)


def point_table(features: Array, labels: Array, **columns: Array) -> pd.DataFrame:
    return pd.DataFrame({"x": features[:, 0], "y": features[:, 1], "label": labels, **columns})
