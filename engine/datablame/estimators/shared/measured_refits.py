"""A problem in which every refit is judged by a metric, so that the methods that retrain explain its true value."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from datablame.data.rows import Rows
from datablame.errors import ModelError
from datablame.estimators.declaration import Problem
from datablame.metrics.protocol import Metric, sign
from datablame.models.capabilities import LINEAR_HEAD, REFIT, Predictor, Refitter, SubsetLosses
from datablame.numerics.arrays import Array


def measured_by(problem: Problem, metric: Metric) -> Problem:
    """It has one target, whose loss falls by as much as the metric of all the real targets improves."""
    data, model = problem.data, problem.model
    # Shapley values start from the constant answer's loss, so the two scales have to meet there. With that answer as
    # its label, the one target has a small loss, which leaves the metric its digits.
    baseline = partial(data.target_type.baseline, data.train.labels, data.train.weights)
    constant = baseline(data.targets.labels)
    target = replace(data.targets.take(np.arange(1)), labels=constant.values[:1], weights=np.ones(1))
    offset = baseline(target.labels).losses[0] + sign(metric) * metric.value(data.targets, constant)
    refit = _MeasuredRefitter(model.get(REFIT), metric, train=data.train, targets=data.targets, offset=float(offset))
    model = model.with_offers({REFIT: lambda: refit, LINEAR_HEAD: "a metric is measured on real refits"})
    return replace(
        problem,
        model=replace(model, loss_name=data.target_type.loss_name),
        data=replace(data, targets=target),
        positions=np.arange(1),
        joint=True,
        cache=problem.cache.within("measured by", metric, data.target_type.positive),
    )


class _MeasuredRefitter:
    together = 4

    def __init__(self, refit: Refitter, metric: Metric, *, train: Rows, targets: Rows, offset: float) -> None:
        self.refit, self.metric, self.train, self.targets, self.offset = refit, metric, train, targets, offset
        self.is_noisy, self.uses_all_cores, self.name = refit.is_noisy, refit.uses_all_cores, refit.name

    def seconds(self) -> float:
        return self.refit.seconds() + 0.005

    def fit(self, train: Rows, seed: int | None = None) -> Predictor:
        return self.refit.fit(train, seed)

    def subset_losses(self, rows: Rows, mistakes: bool = False) -> SubsetLosses:
        row_count = len(rows)

        def losses(masks: Array, seeds: Sequence[int] | None = None) -> Array:
            each = [self._loss(mask, None if seeds is None else seeds[number]) for number, mask in enumerate(masks)]
            return np.repeat(np.array(each)[:, None], row_count, axis=1)

        return losses

    def _loss(self, counts: Array, seed: int | None) -> float:
        kept = self.train.take(np.repeat(np.arange(len(counts)), counts.astype(np.intp)))
        try:
            predictions = self.refit.fit(kept, seed).predict(self.targets)
        except ModelError:  # Too few rows or classes. The caller counts and reports these.
            return np.nan
        return self.offset - sign(self.metric) * self.metric.value(self.targets, predictions)
