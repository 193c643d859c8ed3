"""One Newton step towards the model without the row.

    δ_i = (H − H_i)⁻¹ g_i        score = ℓ*(θ + δ_i) − ℓ*(θ)

Unit: loss change on removal. It is the influence function corrected for the row's own leverage, and is exact
for least squares and ridge. The loss is evaluated at the moved parameters, not linearised. A model with too many
columns or classes for a dense Hessian has its leverage estimated, and its loss partly linearised.

Assumes a linear model at its optimum; with an L1 penalty, that the active set stays as it is.

Pregibon, "Logistic Regression Diagnostics", 1981; Rubinstein and Hopkins, arXiv 2506.06656.
"""

from dataclasses import dataclass

import numpy as np

from datablame.estimators.declaration import Estimator, Problem, Scores, option
from datablame.estimators.shared.halves import RefitOptions
from datablame.models.capabilities import LAST_LAYER, LINEAR_HEAD
from datablame.models.capabilities.linear_head import LinearHead
from datablame.numerics.arrays import Array
from datablame.numerics.linear import removal
from datablame.numerics.linear.iterative_inverse import ROUGH
from datablame.numerics.losses import LOGISTIC, Softmax
from datablame.remarks import Remark
from datablame.results import Unit

_CERTAIN = 1e-12
"""Nearer to 0 or 1 than this, a probability has too few digits left."""


@dataclass(frozen=True)
class Options(RefitOptions):
    dense: bool = option(False, "Form the Hessian even for many classes, up to 6,000 parameters. Slower, and exact.")


def _head(problem: Problem, options: Options) -> LinearHead:
    head = problem.model.linear_head()
    return head.most_exact if options.dense else head


def pairwise(problem: Problem, options: Options) -> Scores:
    head = _head(problem, options)
    targets = problem.targets
    if head.is_wide:
        return _wide_scores(problem, head)
    features = head.design(targets)
    outputs = features @ head.optimum.theta
    before = head.target_loss.value(outputs, targets.labels)
    moves = removal.output_shifts(head.optimum, head.steps.adjusted_residuals, features)
    changes = ((rows, head.target_loss.value(outputs + move, targets.labels) - before) for rows, move in moves)
    return Scores(problem.by_rows(changes), head.caveats() + head.lone_rows())


def _wide_scores(problem: Problem, head: LinearHead) -> Scores:
    """One solve for each target gives the slope of its loss along every row's step, and one serves for their mean."""
    targets = problem.targets
    values = head.first_order(head.steps.adjusted_residuals, targets, problem.joint_shares, tolerance=ROUGH)
    if problem.joint:
        note = "The targets' mean loss is taken to first order."
    else:
        note = "Each target is solved for by conjugate gradient, and its loss is partly taken to first order."
        if isinstance(head.target_loss, Softmax) or (head.target_loss is LOGISTIC and head.given_theta.shape[1] == 1):
            losses = head.target_loss.value(head.design(targets) @ head.optimum.theta, targets.labels)
            for changes, loss in zip(values, losses, strict=True):
                changes[:] = _along_log_loss(changes, loss)
    return Scores(values, head.caveats(), notes=[*head.lone_rows(), Remark.note("method", note)])


def _along_log_loss(first_order: Array, loss: float) -> Array:
    """The change in a log loss if all the wrong classes' scores move alike, as they do when there is only one.

    By Jensen's inequality it lies between the first-order change and the true one.
    """
    wrong = -np.expm1(-loss)
    if not _CERTAIN < wrong < 1 - _CERTAIN:
        return first_order
    moves = first_order / wrong
    small_moves = np.minimum(moves, 30)
    return np.asarray(np.log1p(wrong * np.expm1(small_moves)) + (moves - small_moves))


def self_influence(problem: Problem, options: Options) -> Scores:
    head = _head(problem, options)
    return Scores(head.own_loss_changes(head.steps.output_change), head.caveats() + head.lone_rows())


def seconds(problem: Problem, options: Options) -> float:
    return _head(problem, options).solving_seconds()


ESTIMATOR = Estimator(
    name="newton-step",
    title="Newton step",
    family="static gradient",
    unit=Unit.LOSS_CHANGE,
    idea="Takes one exact optimisation step towards the model without the row, which is nearly a refit.",
    formula=r"\ell^*\!\left(\theta + (H - H_i)^{-1} g_i\right) - \ell^*(\theta)",
    assumes="A linear model at its optimum. Of a network, it sees the last layer alone.",
    cost="One Hessian, then about one pass over the rows.",
    citation="Pregibon 1981; Rubinstein and Hopkins 2025",
    needs=(LINEAR_HEAD, LAST_LAYER),
    options=Options,
    seconds=seconds,
    pairwise=pairwise,
    self_influence=self_influence,
)
