"""The influence function: the slope of the target's loss in the row's weight.

    score = g*ᵀ H⁻¹ g_i = −dℓ*/dw_i

Unit: loss change on removal, to first order. H is the Hessian of the whole objective, penalty included.

Assumes a model at its optimum. It understates rows with high leverage, which `newton-step` corrects.

Koh and Liang, "Understanding Black-box Predictions via Influence Functions", 2017.
"""

import numpy as np

from datablame.estimators.declaration import Estimator, NoOptions, Problem, Scores
from datablame.models.capabilities import LINEAR_HEAD
from datablame.numerics import removal
from datablame.results import Unit


def pairwise(problem: Problem, options: NoOptions) -> Scores:
    head, targets = problem.model.get(LINEAR_HEAD), problem.targets
    optimum, features = head.optimum, head.design(targets)
    slopes = head.measure.gradient(features @ optimum.theta, targets.labels)
    residuals = head.objective.residuals(optimum.theta)
    if problem.joint:
        solved = optimum.inverse.solve((features.T @ (problem.shares[:, None] * slopes))[None])[0]
        return Scores(((head.objective.features @ solved) * residuals).sum(axis=1)[None], head.caveats())
    moves = removal.output_shifts(optimum, residuals, features)
    return Scores(
        problem.by_rows((rows, np.einsum("itc,tc->it", move, slopes)) for rows, move in moves), head.caveats()
    )


def own(problem: Problem, options: NoOptions) -> Scores:
    head = problem.model.get(LINEAR_HEAD)
    slopes = head.measure.gradient(head.outputs, problem.train.labels)
    return Scores((slopes * head.steps.own_slope).sum(axis=1), head.caveats())


def seconds(problem: Problem, options: NoOptions) -> float:
    return problem.model.get(LINEAR_HEAD).solving_seconds()


ESTIMATOR = Estimator(
    name="influence-function",
    title="Influence function",
    family="static gradient",
    unit=Unit.LOSS_CHANGE,
    idea="Measures how fast the target's loss changes as the row's weight begins to shrink.",
    formula=r"g^{*\top} H^{-1} g_i",
    assumes="A model at its optimum, and a row whose removal is a small change.",
    citation="Koh and Liang 2017",
    needs=(LINEAR_HEAD,),
    options=NoOptions,
    seconds=seconds,
    pairwise=pairwise,
    own=own,
)
