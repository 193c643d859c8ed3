"""Was this linear model fitted on these rows? It must be about as near to the optimum as a rerun of its solver."""

from dataclasses import replace
from typing import Any

import numpy as np

from datablame.models.boosters.registry import head_of
from datablame.models.capabilities.linear_head import LinearHead
from datablame.models.capabilities.linear_objective import LinearObjective
from datablame.models.linear import objectives
from datablame.models.pipeline import fit_diagnosis
from datablame.models.pipeline.bound import BoundPipeline
from datablame.models.pipeline.fit_diagnosis import SLACK
from datablame.models.pipeline.parts import fits_intercept, linear_parameters
from datablame.numerics.arrays import Array
from datablame.numerics.objective import Objective
from datablame.remarks import Remark, Remedy

_MAX_WEIGHT_COLUMNS = 200
"""Each costs a gradient over all the rows."""


def check(pipeline: BoundPipeline, known: LinearObjective, head: LinearHead) -> list[Remark]:
    """Warnings, which are none if it was and its solver converged."""
    objective, theta, estimator = head.objective, head.given_theta, pipeline.parts.head

    def meets_tolerance(theta: Array, slack: float = 1.01) -> bool:
        return known.tolerance is not None and _steepest_slope(objective, theta) <= slack * known.tolerance

    if meets_tolerance(theta):
        return []
    minimum = min(objective.value(head.optimum.theta), objective.value(theta))
    excess = objective.value(theta) - minimum
    if head.converged and excess <= 1e-9 * minimum + 1e-12 * objective.value(np.zeros_like(theta)):
        return []
    reruns = _rerun_parameters(pipeline, head, minimum=minimum, excess=excess) or [head.optimum.theta]
    is_far_from_optimum = excess > SLACK * max(objective.value(rerun) - minimum for rerun in reruns)
    should_meet_tolerance = all(map(meets_tolerance, reruns)) and not _ran_out_of_iterations(estimator)
    if is_far_from_optimum or (should_meet_tolerance and not meets_tolerance(theta, slack=2)):
        warning = (
            fit_diagnosis.missing_transform(pipeline.fitted, pipeline.data.train)
            or _missing_weights(pipeline, head)
            or fit_diagnosis.other_rows(pipeline.fitted, pipeline.data)
        )
        return [warning]
    if excess > 0.02 * minimum:
        return [
            Remark.warning(
                "fit",
                f"The model's solver stopped short, with a training objective {excess / minimum:.0%} above the "
                "optimum, and scores that are loss changes describe the converged model; to make the two one, lower "
                "tol, raise max_iter or scale the features.",
            )
        ]
    return []


def _rerun_parameters(pipeline: BoundPipeline, head: LinearHead, *, minimum: float, excess: float) -> list[Array]:
    """Of two reruns. A stochastic solver stops at another distance each time, so it runs until one is as far."""
    estimator = pipeline.parts.head
    is_stochastic = getattr(estimator, "solver", None) in ("sag", "saga", "liblinear") or hasattr(estimator, "shuffle")
    thetas: list[Array] = []
    for rerun in fit_diagnosis.reruns(pipeline.refit, pipeline.data.train):
        theta = linear_parameters(rerun.parts.head)
        if theta.shape != head.given_theta.shape:
            break
        thetas.append(head.in_objective_columns(theta))
        if len(thetas) < 2:
            continue
        if not is_stochastic or excess <= SLACK * (head.objective.value(thetas[-1]) - minimum):
            break
    return thetas


def _ran_out_of_iterations(estimator: Any) -> bool:
    return bool(np.max(getattr(estimator, "n_iter_", 0)) >= estimator.max_iter)


def _steepest_slope(objective: Objective, theta: Array) -> float:
    """The largest entry of the gradient, per unit of weight."""
    return float(np.abs(objective.gradient(theta)).max() / objective.weights.sum())


def _missing_weights(pipeline: BoundPipeline, head: LinearHead) -> Remark | None:
    """The warning on a column which, as the weights, brings the model much closer to its optimum, if one does."""
    train, estimator, theta = pipeline.data.train, pipeline.parts.head, head.given_theta
    slope_to_beat = 0.1 * _steepest_slope(head.objective, theta)
    for name, column in train.table.select_dtypes("number").iloc[:, :_MAX_WEIGHT_COLUMNS].items():
        weights = column.to_numpy(float, na_value=np.nan)
        known = objectives.of_head(estimator, weights)
        if name == pipeline.data.label or not (weights >= 0).all() or not weights.any() or isinstance(known, str):
            continue
        l2, l1 = known.penalties(len(theta), fits_intercept(estimator))
        by_class = head_of(estimator).class_weights(train.labels, weights)
        row_weights = weights if by_class is None else weights * by_class[train.labels]
        if _steepest_slope(replace(head.objective, weights=row_weights, l2=l2, l1=l1), theta) < slope_to_beat:
            return fit_diagnosis.not_fitted_here(
                "it seems to have been fitted with sample weights; ", Remedy("weight", name), "."
            )
    return None
