"""The influence function: the slope of the target's loss in the row's weight.

    score = g*ᵀ H⁻¹ g_i = −dℓ*/dw_i            normalised (ℓ-RelatIF): score / √(g_iᵀ H⁻¹ g_i)

Unit: loss change on removal, to first order. H is the Hessian of the whole objective, penalty included. For a
network it is the Gauss-Newton matrix plus damping, and the scores are then a ranking only.

Assumes a model at its optimum. It understates rows with high leverage, which `newton-step` corrects.

Koh and Liang, "Understanding Black-box Predictions via Influence Functions", 2017; Grosse and others, arXiv
2308.03296; Barshan and others, "RelatIF", 2020.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from datablame.estimators.declaration import Estimator, Problem, Scores, option
from datablame.models.capabilities import GRADIENTS, LINEAR_HEAD
from datablame.numerics.arrays import FLOPS, Array
from datablame.results import Unit

if TYPE_CHECKING:
    from datablame.models.torch.inverses import Inverse


@dataclass(frozen=True)
class Options:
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
        head = problem.model.get(LINEAR_HEAD)
        values = _linear(problem) / _linear_sizes(problem) if options.normalise else _linear(problem)
        return Scores(values, head.caveats(), unit=Unit.RANKING if options.normalise else None)
    from datablame.models.torch import scoring

    inverse = _inverse(problem, options)
    values = scoring.solved_dots(
        inverse, inverse.network.batch(problem.targets), problem.joint_shares, "loss", "objective"
    )
    return _reported(problem, values, inverse, options)


def self_influence(problem: Problem, options: Options) -> Scores:
    if _in_closed_form(problem, options):
        head = problem.model.get(LINEAR_HEAD)
        values = (head.measure.gradient(head.outputs, problem.train.labels) * head.steps.first_order_output_change).sum(
            axis=1
        )
        return Scores(
            values / (_linear_sizes(problem) if options.normalise else 1),
            head.caveats(),
            unit=Unit.RANKING if options.normalise else None,
        )
    inverse = _inverse(problem, options)
    return _reported(problem, inverse.own(), inverse, options)


def _in_closed_form(problem: Problem, options: Options) -> bool:
    return (
        problem.model.has(LINEAR_HEAD)
        and options.solver in (None, "exact")
        and not options.damping
        and not options.layers
    )


def _linear(problem: Problem) -> Array:
    head = problem.model.get(LINEAR_HEAD)
    return head.first_order(head.objective.residuals(head.optimum.theta), problem.targets, problem.joint_shares)


def _linear_sizes(problem: Problem) -> Array:
    head = problem.model.get(LINEAR_HEAD)
    return _roots((head.objective.residuals(head.optimum.theta) * head.steps.first_order_output_change).sum(axis=1))


def _roots(squares: Array) -> Array:
    """As divisors, so that a row with no gradient scores 0."""
    return np.sqrt(np.where(squares > 0, squares, np.inf))


def _inverse(problem: Problem, options: Options) -> "Inverse":
    from datablame.models.torch.inverses import Inverse

    network = problem.model.get(GRADIENTS).only(options.layers)
    return Inverse(network, options.solver, options.damping, options.iterations, problem.seed)


def _reported(problem: Problem, values: Array, inverse: "Inverse", options: Options) -> Scores:
    if options.normalise:
        key = ("sizes", inverse.solver == "exact", inverse.damping)
        values = values / _roots(
            inverse.network.cache.remember(key, lambda: {"own": inverse.own("objective", direct=True)})["own"]
        )
    warnings = problem.model.get(LINEAR_HEAD).caveats() if problem.model.has(LINEAR_HEAD) else []
    undamped = inverse.network.is_convex and not options.damping and inverse.solver != "ekfac"
    unit = None if undamped and not options.normalise else Unit.RANKING
    return Scores(values, warnings + inverse.warnings(), unit=unit, notes=inverse.notes())


def seconds(problem: Problem, options: Options) -> float:
    if _in_closed_form(problem, options):
        return problem.model.get(LINEAR_HEAD).solving_seconds()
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
