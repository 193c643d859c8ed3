"""The influence function: the slope of the target's loss in the row's weight.

    score = g*ᵀ H⁻¹ g_i = −dℓ*/dw_i            normalised (ℓ-RelatIF): score / √(g_iᵀ H⁻¹ g_i)

Unit: loss change on removal, to first order. H is the Hessian of the whole objective, penalty included. For a
network it is the Gauss-Newton matrix plus damping, and the scores are then a ranking only.

Assumes a model at its optimum. It understates rows with high leverage, which `newton-step` corrects.

Koh and Liang, "Understanding Black-box Predictions via Influence Functions", 2017; Grosse and others, arXiv
2308.03296; Barshan and others, "RelatIF", 2020.
"""

from dataclasses import dataclass

import numpy as np

from datablame.estimators.declaration import Estimator, Problem, Scores, option
from datablame.estimators.shared.halves import RefitOptions
from datablame.models.capabilities import GRADIENTS, LINEAR_HEAD
from datablame.models.capabilities.gradients import InverseCurvature
from datablame.models.capabilities.linear_head import LinearHead
from datablame.numerics.arrays import FLOPS, Array
from datablame.results import Unit


@dataclass(frozen=True)
class Options(RefitOptions):
    solver: str | None = option(
        None,
        "How the curvature is inverted. By size: exact, then ekfac.",
        str,
        allowed=("exact", "cg", "lissa", "ekfac"),
    )
    damping: float | None = option(
        None, "Added to the summed curvature. For a network, its mean eigenvalue.", float, least=0
    )
    layers: str | None = option(None, "Layer names with commas between them, or last. All by default.", str)
    iterations: int = option(300, "The most steps that cg and lissa take.", least=1)
    normalise: bool = option(False, "Divide out each row's own size (RelatIF), so that well-fitted rows show.")


def pairwise(problem: Problem, options: Options) -> Scores:
    if _in_closed_form(problem, options):
        head = _head(problem, options)
        values = head.first_order(head.objective.residuals(head.optimum.theta), problem.targets, problem.joint_shares)
        return _linear_scores(problem, options, values)
    inverse = _inverse_curvature(problem, options)
    values = inverse.dots(problem.targets, problem.joint_shares, of_targets="loss", of_rows="objective")
    return _network_scores(problem, options, values=values, inverse=inverse)


def self_influence(problem: Problem, options: Options) -> Scores:
    if _in_closed_form(problem, options):
        head = _head(problem, options)
        loss_gradients = head.target_loss.gradient(head.outputs, problem.train.labels)
        values = (loss_gradients * head.steps.first_order_output_change).sum(axis=1)
        return _linear_scores(problem, options, values)
    inverse = _inverse_curvature(problem, options)
    values = inverse.self_dots(of_targets="loss", of_rows="objective")
    return _network_scores(problem, options, values=values, inverse=inverse)


def _in_closed_form(problem: Problem, options: Options) -> bool:
    return (
        problem.model.has(LINEAR_HEAD)
        and options.solver in (None, "exact")
        and not options.damping
        and not options.layers
    )


def _head(problem: Problem, options: Options) -> LinearHead:
    head = problem.model.get(LINEAR_HEAD)
    return head.most_exact if options.solver == "exact" else head


def _inverse_curvature(problem: Problem, options: Options) -> InverseCurvature:
    gradients = problem.model.get(GRADIENTS).only(options.layers)
    return gradients.inverse_curvature(
        solver=options.solver, damping=options.damping, iterations=options.iterations, seed=problem.seed
    )


def _linear_scores(problem: Problem, options: Options, values: Array) -> Scores:
    head = _head(problem, options)
    uses_leverage = options.normalise or values.ndim == 1
    notes = head.lone_rows() if head.is_wide and uses_leverage else []
    if not options.normalise:
        return Scores(values, head.caveats(), notes=notes)
    squared_norms = (head.objective.residuals(head.optimum.theta) * head.steps.first_order_output_change).sum(axis=1)
    return Scores(_normalised(values, squared_norms), head.caveats(), unit=Unit.RANKING, notes=notes)


def _network_scores(problem: Problem, options: Options, *, values: Array, inverse: InverseCurvature) -> Scores:
    if options.normalise:
        values = _normalised(values, inverse.squared_norms())
    warnings = problem.model.get(LINEAR_HEAD).caveats() if problem.model.has(LINEAR_HEAD) else []
    is_undamped = problem.model.get(GRADIENTS).is_convex and not options.damping and inverse.solver != "ekfac"
    unit = None if is_undamped and not options.normalise else Unit.RANKING
    return Scores(values, warnings + inverse.warnings(), unit=unit, notes=inverse.notes())


def _normalised(values: Array, squared_norms: Array) -> Array:
    """Each row's scores divided by its gradient's norm. A row with no gradient scores 0."""
    return np.asarray(values / np.sqrt(np.where(squared_norms > 0, squared_norms, np.inf)))


def seconds(problem: Problem, options: Options) -> float:
    if _in_closed_form(problem, options):
        return _head(problem, options).solving_seconds()
    return network_seconds(problem)


def network_seconds(problem: Problem) -> float:
    size = problem.model.size
    return 0.3 + len(problem.train) * (8 * size.row_seconds + 4 * size.parameters / FLOPS)


ESTIMATOR = Estimator(
    name="influence-function",
    title="Influence function",
    family="static gradient",
    unit=Unit.LOSS_CHANGE,
    idea="Measures how fast the target's loss changes as the row's weight begins to shrink.",
    formula=r"g^{*\top} H^{-1} g_i",
    assumes="A model at its optimum, and a row whose removal is a small change.",
    cost="One Hessian or its approximation, then a pass over the rows for each target.",
    citation="Koh and Liang 2017",
    needs=(LINEAR_HEAD, GRADIENTS),
    options=Options,
    seconds=seconds,
    pairwise=pairwise,
    self_influence=self_influence,
)
