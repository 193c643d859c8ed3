"""One Newton step towards the model without the row.

    δ_i = (H − H_i)⁻¹ g_i        score = ℓ*(θ + δ_i) − ℓ*(θ)

Unit: loss change on removal. It is the influence function corrected for the row's own leverage, and is exact
for least squares and ridge. The loss is evaluated at the moved parameters, not linearised. A model with too many
columns or classes for a dense Hessian may have its leverage estimated, and its loss partly linearised.

Assumes a linear model at its optimum; with an L1 penalty, that the active set stays as it is.

Pregibon, "Logistic Regression Diagnostics", 1981; Rubinstein and Hopkins, arXiv 2506.06656.
"""

from dataclasses import dataclass

import numpy as np

from datablame.estimators.declaration import Estimator, Problem, Scores, option
from datablame.estimators.shared.halves import RefitOptions
from datablame.models.capabilities import LAST_LAYER, LINEAR_HEAD
from datablame.models.capabilities.linear_head import LinearHead
from datablame.numerics.arrays import Array, blocks
from datablame.numerics.linear import removal
from datablame.numerics.linear.iterative_inverse import PRECISE, ROUGH
from datablame.numerics.losses import Softmax
from datablame.progress import track
from datablame.remarks import Remedy
from datablame.results import Unit

_CERTAIN = 1e-12
"""Nearer to 0 or 1 than this, a probability has too few digits left."""
_STEEP_FALL = 0.1
"""In nats. Smaller falls are many, and near enough to their first order."""
_EVALUATED_OUTPUTS = 10_000_000
"""Rows times the targets' outputs, which a mean over the targets can evaluate in about 0.2 seconds."""
_LEAST_EVALUATED_ROWS = 32
"""Enough to cover the top ten at both ends. In a wide model each takes a solve."""
_FOR_EXACT_STEPS = (" For exact steps, ", Remedy("dense", True), ".")


@dataclass(frozen=True)
class Options(RefitOptions):
    dense: bool = option(False, "Form the Hessian even for a wide model, up to 6,000 parameters. Slower, and exact.")


def _head(problem: Problem, options: Options) -> LinearHead:
    head = problem.model.linear_head()
    return head.most_exact if options.dense else head


def pairwise(problem: Problem, options: Options) -> Scores:
    head, targets = _head(problem, options), problem.targets
    features, pull, loss = head.design(targets), head.steps.adjusted_residuals, head.target_loss
    outputs = features @ head.optimum.theta
    before, notes = loss.value(outputs, targets.labels), []
    tolerance = ROUGH if head.steps.error else PRECISE
    if problem.joint and (count := _evaluated_rows(problem, head)) < len(pull):
        values = _mean_scores(problem, head, count, tolerance)
        notes.append(f"Beyond the {count:,} largest scores, the curvature of the targets' mean loss is estimated.")
    elif not head.is_wide:
        moves = removal.output_shifts(head.optimum, pull, features)
        values = problem.by_rows((rows, loss.value(outputs + move, targets.labels) - before) for rows, move in moves)
    elif outputs.shape[1] == 1:
        values = head.moves_along(np.ones_like(outputs), features, pull, tolerance)
        for target, moved in enumerate(values):
            moved[:] = loss.value(outputs[target] + moved[:, None], targets.labels[[target]]) - before[target]
        values = problem.reduced(values)
    else:
        values = head.first_order(pull, targets, None, tolerance)
        if isinstance(loss, Softmax):
            for changes, own_loss in zip(values, before, strict=True):
                changes[:] = _along_log_loss(changes, own_loss)
        # A class that loses much of its lead hands it to the next wrong one, so such a fall is evaluated in full.
        is_steep = values < -np.maximum(before[:, None] / 2, _STEEP_FALL)
        steep = np.flatnonzero(is_steep.any(axis=0))
        for part in track(blocks(len(steep), max(outputs.size, head.given_theta.size)), "Scoring the rows"):
            chosen = steep[part]
            shifts = removal.parameter_shifts(head.optimum, pull, chosen, tolerance)
            in_full = (loss.value(outputs + removal.moved_outputs(shifts, features), targets.labels) - before).T
            values[:, chosen] = np.where(is_steep[:, chosen], in_full, values[:, chosen])
        values = problem.reduced(values)
        notes.append("Each target is solved for by conjugate gradient, and its loss is partly taken to first order.")
    if head.is_wide:
        return Scores(values, head.caveats(), notes=head.lone_rows(*_FOR_EXACT_STEPS)).noted(*notes)
    return Scores(values, head.caveats() + head.lone_rows(*_FOR_EXACT_STEPS)).noted(*notes)


def _evaluated_rows(problem: Problem, head: LinearHead) -> int:
    """For how many rows the targets' mean loss is evaluated in full. A wide model solves for each row or target."""
    if head.is_wide:
        return _LEAST_EVALUATED_ROWS if len(problem.positions) > _LEAST_EVALUATED_ROWS else len(problem.train)
    return max(_LEAST_EVALUATED_ROWS, _EVALUATED_OUTPUTS // (len(problem.positions) * head.given_theta.shape[1]))


def _mean_scores(problem: Problem, head: LinearHead, count: int, tolerance: float) -> Array:
    """One solve gives the first order for all rows. The small rest is evaluated for the `count` that matter most.

    For the others it is taken in the same proportion to δᵀ H δ, the size of the row's step.
    """
    targets, pull, loss = problem.targets, head.steps.adjusted_residuals, head.target_loss
    features, first_order = head.design(targets), head.first_order(pull, targets, problem.shares)[0]
    outputs = features @ head.optimum.theta
    before, slopes = loss.value(outputs, targets.labels), loss.gradient(outputs, targets.labels)
    sizes = (pull * head.steps.output_change).sum(axis=1)
    largest = np.argsort(-np.abs(first_order) - sizes / head.objective.weights.sum(), kind="stable")[:count]
    rests = np.empty(count)
    for part in track(blocks(count, max(outputs.size, head.given_theta.size)), "Scoring the rows"):
        moves = removal.moved_outputs(removal.parameter_shifts(head.optimum, pull, largest[part], tolerance), features)
        rests[part] = (loss.value(outputs + moves, targets.labels) - before - np.vecdot(moves, slopes)) @ problem.shares
    values = first_order + sizes * np.median(rests / np.maximum(sizes[largest], np.finfo(float).tiny))
    values[largest] = first_order[largest] + rests
    return np.asarray(values[None])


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
    return Scores(head.own_loss_changes(head.steps.output_change), head.caveats() + head.lone_rows(*_FOR_EXACT_STEPS))


def seconds(problem: Problem, options: Options) -> float:
    head = _head(problem, options)
    if head.is_wide:
        return head.solving_seconds() * (2 + (_LEAST_EVALUATED_ROWS if problem.joint else len(problem.positions)) / 10)
    outputs = len(problem.train) * len(problem.positions) * head.given_theta.shape[1]
    return head.solving_seconds() + 2e-8 * (min(outputs, _EVALUATED_OUTPUTS) if problem.joint else outputs)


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
