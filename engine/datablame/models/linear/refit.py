"""Retraining a linear model on its known objective: converged, under the same penalty, and many subsets at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.errors import ModelError
from datablame.models.capabilities.linear_head import LinearHead
from datablame.models.pipeline.scorers import HeadScorer
from datablame.numerics.arrays import Array, Matrix, blocks
from datablame.numerics.linear.batched_newton import minimise_many
from datablame.numerics.linear.newton import minimise
from datablame.numerics.linear.removal import moved_outputs
from datablame.numerics.objective import Objective
from datablame.numerics.threads import on_all_cores

_FITS_FOR_A_THREAD = 640
"""Smaller batches lose more in NumPy's overhead than another thread gains."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _SubsetLosses:
    objective: Objective
    start: Array
    scorer: HeadScorer
    features: Matrix
    labels: Array
    mistakes: bool

    def __call__(self, masks: Array, seeds: Sequence[int] | None = None) -> Array:
        losses = np.full((len(masks), len(self.labels)), np.nan)
        is_kept = (masks > 0) & (self.objective.weights > 0)
        subsets = np.flatnonzero(self.scorer.can_fit_subsets(is_kept, self.objective.labels))
        if not len(subsets):
            return losses

        def fit_and_score(part: Array) -> None:
            thetas = minimise_many(self.objective, masks[part], self.start)
            for block in blocks(len(part), 64 * len(self.labels) * thetas.shape[2]):
                scores = moved_outputs(thetas[block], self.features)
                losses[part[block]] = self.scorer.errors_from_scores(
                    scores, self.labels, self.objective.loss, mistakes=self.mistakes
                )

        on_all_cores(fit_and_score, np.array_split(subsets, math.ceil(len(subsets) / _FITS_FOR_A_THREAD)))
        return losses


@dataclass(frozen=True, eq=False)
class _LinearPredictor:
    head: LinearHead
    scorer: HeadScorer
    theta: Array

    def predict(self, rows: Rows) -> Predictions:
        scores = self.head.design(rows) @ self.theta
        return self.scorer.predict_from_scores(scores, rows.labels, self.head.objective.loss)


@dataclass(frozen=True, eq=False)
class LinearRefitter:
    head: LinearHead
    scorer: HeadScorer
    together = 128
    is_noisy = False
    uses_all_cores = False
    name = "the converged model"

    def seconds(self) -> float:
        objective, theta = self.head.objective, self.head.given_theta
        step = objective.solving_seconds(theta) + 1e-8 * len(self.head.train) * theta.shape[1] ** 2 + 5e-6
        if objective.has_corner or objective.l1.any():  # These subsets are solved one by one, in more steps.
            return float(30 * (step + 2e-4))
        return float(step if objective.is_quadratic else 5 * step)

    def fit(self, train: Rows, seed: int | None = None) -> _LinearPredictor:
        head = self.head
        if train is head.train:
            return _LinearPredictor(head, self.scorer, head.optimum.theta)
        all_rows = np.ones((1, len(train)), bool)
        if not len(train) or not self.scorer.can_fit_subsets(all_rows, train.labels).all():
            raise ModelError("Too few rows or classes would be left to fit the model; keep more rows.")
        labels, weights = head.terms(train)
        objective = replace(head.objective, features=head.design(train), labels=labels, weights=weights)
        return _LinearPredictor(head, self.scorer, minimise(objective, self._start).theta)

    def subset_losses(self, rows: Rows, mistakes: bool = False) -> _SubsetLosses:
        return _SubsetLosses(
            objective=self.head.objective,
            start=self._start,
            scorer=self.scorer,
            features=self.head.design(rows),
            labels=rows.labels,
            mistakes=mistakes,
        )

    @property
    def _start(self) -> Array:
        """With no penalty, a start at the full fit would leak it into whatever a subset does not determine."""
        theta = self.head.optimum.theta
        return theta if self.head.objective.l2[0] > 0 else np.zeros_like(theta)
