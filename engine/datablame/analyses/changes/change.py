"""A change to the training rows, and what a linear head expects of it."""

from dataclasses import dataclass, replace

import numpy as np

from datablame.data.rows import Dataset, Rows
from datablame.errors import OptionError
from datablame.models.linear_head import LinearHead
from datablame.numerics import newton
from datablame.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Change:
    """Of the given rows: a mask of those that stay, and the labels of all."""

    kept: Array
    labels: Array

    @classmethod
    def none(cls, rows: Rows) -> "Change":
        return cls(np.ones(len(rows), bool), rows.labels)

    def in_training(self, data: Dataset) -> "Change":
        """The same for the training rows alone."""
        return Change(self.kept[data.train_positions], self.labels[data.train_positions])

    def applied(self, rows: Rows) -> Rows:
        left = replace(rows, labels=self.labels).take(np.flatnonzero(self.kept))
        if len(left) < 2 or (left.labels.dtype.kind == "i" and len(np.unique(left.labels)) < 2):
            raise OptionError("Too few rows or classes would be left to train on; keep more rows.")
        return left


def estimated(head: LinearHead, change: Change, targets: Rows) -> Array:
    """Each target's change in loss after one Newton step on the changed objective. For ridge that is exact."""
    theta = head.optimum.theta
    labels, weights = head.terms(replace(head.train, labels=change.labels))
    changed = replace(head.objective, labels=labels, weights=weights * change.kept)
    features, moved = head.design(targets), newton.one_step(changed, theta)
    return np.asarray(
        head.measure.value(features @ moved, targets.labels) - head.measure.value(features @ theta, targets.labels)
    )


def gain_of_each(head: LinearHead, labels: Array, targets: Rows) -> Array:
    """How far the targets' mean loss would fall if one row alone got its new label, to first order."""
    new_labels, weights = head.terms(replace(head.train, labels=labels))
    theta, changed = head.optimum.theta, replace(head.objective, labels=new_labels, weights=weights)
    shares = targets.weights + (not targets.weights.any())
    return np.asarray(
        head.first_order(changed.residuals(theta) - head.objective.residuals(theta), targets, shares / shares.sum())[0]
    )
