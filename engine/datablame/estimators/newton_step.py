"""One Newton step towards the model without the row.

    δ_i = (H − H_i)⁻¹ g_i        score = ℓ*(θ + δ_i) − ℓ*(θ)

Unit: loss change on removal. It is the influence function corrected for the row's own leverage, and is exact
for least squares and ridge. The loss is evaluated at the moved parameters, not linearised, except for a model with too
many columns or classes for a dense Hessian, whose leverage is estimated too.

Assumes a linear model at its optimum; with an L1 penalty, that the active set stays as it is.

Pregibon, "Logistic Regression Diagnostics", 1981; Rubinstein and Hopkins, arXiv 2506.06656.
"""

from datablame.estimators.declaration import Estimator, Problem, Scores
from datablame.estimators.halves import RefitOptions
from datablame.models.capabilities import LAST_LAYER, LINEAR_HEAD
from datablame.numerics import removal
from datablame.numerics.iterative_inverse import ROUGH
from datablame.results import Unit


def pairwise(problem: Problem, options: RefitOptions) -> Scores:
    head = problem.model.linear_head()
    targets = problem.targets
    if head.is_wide:
        return Scores(
            head.first_order(head.steps.adjusted_residuals, targets, problem.joint_shares, tolerance=ROUGH),
            head.caveats(),
            notes=[
                *head.lone_rows(),
                "Each target's loss is taken to first order, and solved for by conjugate gradient.",
            ],
        )
    features = head.design(targets)
    outputs = features @ head.optimum.theta
    before = head.measure.value(outputs, targets.labels)
    moves = removal.output_shifts(head.optimum, head.steps.adjusted_residuals, features)
    changes = ((rows, head.measure.value(outputs + move, targets.labels) - before) for rows, move in moves)
    return Scores(problem.by_rows(changes), head.caveats() + head.lone_rows())


def self_influence(problem: Problem, options: RefitOptions) -> Scores:
    head = problem.model.linear_head()
    return Scores(head.own_loss_changes(head.steps.output_change), head.caveats() + head.lone_rows())


def seconds(problem: Problem, options: RefitOptions) -> float:
    return problem.model.linear_head().solving_seconds()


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
    options=RefitOptions,
    seconds=seconds,
    pairwise=pairwise,
    self_influence=self_influence,
)
