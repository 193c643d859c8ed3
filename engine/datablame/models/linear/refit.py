"""Retraining a linear model on its known objective: converged, under the same penalty, and many subsets at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.errors import ModelError
from datablame.models.linear_head import LinearHead
from datablame.models.pipeline.prediction import Judge
from datablame.numerics.arrays import Array, Matrix, blocks
from datablame.numerics.batched_newton import minimise_many
from datablame.numerics.losses import SMALLEST_PROBABILITY
from datablame.numerics.newton import minimise
from datablame.numerics.objective import Objective
from datablame.numerics.removal import moved_outputs


@dataclass(frozen=True, eq=False)
class _SubsetLosses:
    objective: Objective
    start: Array
    smooth: bool
    judge: Judge
    features: Matrix
    labels: Array
    mistakes: bool

    def __call__(self, masks: Array, seeds: Sequence[int] | None = None) -> Array:
        losses, labels = np.full((len(masks), len(self.labels)), np.nan), self.objective.labels
        kept = (masks > 0) & (self.objective.weights > 0)
        usable = kept.any(axis=1)
        if self.judge.classes:
            usable &= (kept & (labels != labels[kept.argmax(axis=1), None])).any(axis=1)
        if not len(positions := np.flatnonzero(usable)):
            return losses
        thetas = minimise_many(self.objective, masks[positions], self.start, self.smooth)
        measure = self.judge.measure(self.objective.loss, thetas.shape[2])
        for part in blocks(len(positions), 4 * len(self.labels) * thetas.shape[2]):
            outputs = moved_outputs(thetas[part], self.features)
            if self.mistakes and self.judge.classes:
                wrong = (outputs[..., 0] > 0 if outputs.shape[2] == 1 else outputs.argmax(axis=2)) != self.labels
                losses[positions[part]] = wrong + 0 * outputs[..., 0]
            else:
                losses[positions[part]] = measure.value(outputs, self.labels)
        return np.minimum(losses, -np.log(SMALLEST_PROBABILITY)) if self.judge.loss_name == "log loss" else losses


@dataclass(frozen=True, eq=False)
class _Fitted:
    refit: "LinearRefit"
    theta: Array

    def predict(self, rows: Rows) -> Predictions:
        head = self.refit.head
        return self.refit.judge.of_outputs(head.design(rows) @ self.theta, rows.labels, head.objective.loss)


@dataclass(frozen=True, eq=False)
class LinearRefit:
    head: LinearHead
    judge: Judge
    class_weights: Array | None
    together = 128
    is_noisy = False
    uses_all_cores = False
    name = "the converged model"

    def seconds(self) -> float:
        theta, count = self.head.given_theta, len(self.head.train)
        each = self.head.objective.hessian_seconds(theta) + 1e-8 * count * theta.shape[1] ** 2 + 5e-6
        alone = self.head.rounded or self.head.objective.l1.any()
        return float(30 * (each + 2e-4) if alone else each * (1 if self.head.objective.is_quadratic else 5))

    def fit(self, train: Rows, seed: int | None = None) -> _Fitted:
        head, transform = self.head, self.judge.label_transform
        if train is head.train:
            return _Fitted(self, head.optimum.theta)
        if len(np.unique(train.labels)) < (2 if self.judge.classes else 1):
            raise ModelError("Too few rows or classes would be left to fit the model; keep more rows.")
        objective = replace(
            head.objective,
            features=head.design(train),
            labels=train.labels if transform is None else transform.forward(train.labels),
            weights=train.weights * (1 if self.class_weights is None else self.class_weights[train.labels]),
        )
        return _Fitted(self, minimise(objective, self._start).theta)

    def subset_losses(self, rows: Rows, mistakes: bool = False) -> _SubsetLosses:
        head = self.head
        return _SubsetLosses(
            head.objective, self._start, not head.rounded, self.judge, head.design(rows), rows.labels, mistakes
        )

    @property
    def _start(self) -> Array:
        """With no penalty, a start at the full fit would leak it into whatever a subset does not determine."""
        return self.head.optimum.theta * bool(self.head.objective.l2[0] > 0)
