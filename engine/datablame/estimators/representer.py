"""Representer points: the prediction as a sum of one contribution from each training row.

    α_i = −r_i / λ            output(x*) = Σ_i α_i (f_i · f*)

with r_i the derivative of the row's weighted loss in the outputs and f the features that the linear head sees. The
scores add up to the logit of the target's label, less any intercept that has no penalty. For a number they add up
to the prediction, with the sign that makes a pull towards the label positive.

Unit: share of a logit. Assumes an optimum under an L2 penalty, so a head without one is refitted with one.

Yeh and others, "Representer Point Selection for Explaining Deep Neural Networks", 2018.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from datablame.estimators.declaration import Estimator, Problem, Scores
from datablame.estimators.shared.halves import RefitOptions
from datablame.models.capabilities import LAST_LAYER, LINEAR_HEAD
from datablame.models.capabilities.linear_head import LinearHead
from datablame.numerics.arrays import Array, Matrix, blocks, dense
from datablame.numerics.linear.closest_penalty import closest_penalty
from datablame.remarks import Remark
from datablame.results import Unit

_TOTALS = {"classification": "the logit of its label", "regression": "the prediction, signed towards the label"}
"""What a target's scores add up to, by task."""


def pairwise(problem: Problem, options: RefitOptions) -> Scores:
    head = _penalised(problem.model.linear_head())
    targets = problem.targets
    features = head.design(targets)
    residuals = head.objective.residuals(head.optimum.theta)
    directions = _toward_label(head, features, targets.labels)
    scaled = features @ sparse.diags(_inverse_penalty(head))
    if problem.joint:
        mean = scaled.T @ (directions * problem.shares[:, None])
        return _scores(-((head.objective.features @ mean) * residuals).sum(axis=1)[None], head)
    parts = (
        (rows, -dense(head.objective.features[rows] @ scaled.T) * (residuals[rows] @ directions.T))
        for rows in blocks(len(residuals), len(targets))
    )
    return _scores(problem.by_rows(parts), head)


def self_influence(problem: Problem, options: RefitOptions) -> Scores:
    head = _penalised(problem.model.linear_head())
    features = head.objective.features
    residuals = head.objective.residuals(head.optimum.theta)
    squared_norms = np.concatenate(
        [dense(features[rows]) ** 2 @ _inverse_penalty(head) for rows in blocks(*features.shape)]
    )
    return _scores(-squared_norms * (residuals * _toward_label(head, features, problem.train.labels)).sum(axis=1), head)


def _penalised(head: LinearHead) -> LinearHead:
    objective = head.objective
    if objective.l2[0] > 0 and not objective.l1.any():
        return head
    free = replace(objective, l2=0 * objective.l2, l1=0 * objective.l1)
    penalised = replace(free, l2=free.l2 + closest_penalty(free, head.given_theta))
    return replace(head, objective=penalised, cache=head.cache.within("with L2"), stands_in="a copy of the model")


def _inverse_penalty(head: LinearHead) -> Array:
    """1 / λ for each feature. A free intercept is outside the sum."""
    return np.asarray(1 / np.where(head.objective.l2 > 0, head.objective.l2, np.inf))


def _toward_label(head: LinearHead, features: Matrix, labels: Array) -> Array:
    """For each target, the direction in the outputs that favours its label."""
    loss_gradient = head.target_loss.gradient(features @ head.optimum.theta, labels)
    return head.train.target_type.toward_label(labels, loss_gradient)


def _scores(values: Array, head: LinearHead) -> Scores:
    note = f"A target's scores add up to {_TOTALS[head.train.target_type.task]}"
    if head.objective.l2[-1] == 0:
        note += ", less the intercept"
    if head.centring is not None:
        note += ", once the columns that lie far from zero are centred"
    return Scores(values, head.caveats(exact=True), notes=[Remark.note("method", f"{note}.")])


ESTIMATOR = Estimator(
    name="representer",
    title="Representer points",
    family="static gradient",
    unit=Unit.LOGIT_SHARE,
    idea="Splits the prediction itself into one contribution from each training row.",
    formula=r"-\frac{r_i}{\lambda}\, f_i \cdot f^*",
    assumes="A linear last layer at its optimum under an L2 penalty. Rows with a high loss dominate.",
    cost="One pass over the last layer's features.",
    citation="Yeh and others 2018",
    needs=(LINEAR_HEAD, LAST_LAYER),
    options=RefitOptions,
    seconds=lambda problem, _: problem.model.linear_head().solving_seconds(),
    pairwise=pairwise,
    self_influence=self_influence,
)
