"""HyDRA: the derivative of the target's final loss in the row's weight, through every step of training.

    score = −g*(θ_T) · dθ_T/dw_i

One reverse sweep gives every row's exact score, at one Hessian-vector product for each step and target. The
Hessian-free form drops that product and keeps momentum and weight decay.

Unit: loss change on removal, to first order; Hessian-free, ranking only, since its scores grow with the run. On a
long run of a deep network the exact derivative can be far larger than any real change.

Chen and others, "HyDRA: Hypergradient Data Relevance Analysis for Interpreting Deep Neural Networks", 2021.
"""

from dataclasses import dataclass

import numpy as np

from datablame.data.rows import Rows
from datablame.estimators.declaration import Estimator, Problem, Scores, option
from datablame.estimators.shared.halves import RefitOptions
from datablame.models.capabilities import GRADIENTS, TRAINING
from datablame.numerics.arrays import Array
from datablame.remarks import Remark, Remedy
from datablame.results import Unit

EXACT_SELF_INFLUENCE_SECONDS = 30
"""Self-influence is exact by default where the estimated cost is below this."""

_CHAOTIC_LOG_LOSS = 1e3
"""No real removal changes a log loss by this much."""


@dataclass(frozen=True)
class Options(RefitOptions):
    form: str | None = option(
        None, "Exact by default, unless that is too dear for self-influence.", str, allowed=("exact", "hessian-free")
    )


def pairwise(problem: Problem, options: Options) -> Scores:
    return _scores(problem, problem.targets, problem.joint_shares, is_exact=options.form != "hessian-free")


def self_influence(problem: Problem, options: Options) -> Scores:
    is_affordable = problem.model.get(TRAINING).hypergradient_seconds(len(problem.train)) < EXACT_SELF_INFLUENCE_SECONDS
    scores = _scores(problem, None, None, is_exact=options.form == "exact" if options.form else is_affordable)
    if options.form is None and not is_affordable:
        words = "Exact self-influence needs a sweep for every row, so this is the Hessian-free form; "
        scores.warnings.append(Remark.warning("method", words, Remedy("form", "exact"), " to wait for it."))
    return scores


def _scores(problem: Problem, targets: Rows | None, shares: Array | None, *, is_exact: bool) -> Scores:
    training, gradients = problem.model.get(TRAINING), problem.model.get(GRADIENTS)
    values = (training.hypergradients if is_exact else training.hessian_free_hypergradients)(targets, shares)
    warnings = training.twin_warnings()
    if not gradients.has_squared_loss and not gradients.is_convex and np.abs(values).max() > _CHAOTIC_LOG_LOSS:
        words = "The derivative through this run is far larger than any real change in loss, so the run is chaotic; "
        warnings.append(Remark.warning("method", words, Remedy("form", "hessian-free"), ", or choose trak."))
    return Scores(values, warnings, unit=None if is_exact else Unit.RANKING)


ESTIMATOR = Estimator(
    name="hydra",
    title="HyDRA",
    family="dynamic gradient",
    unit=Unit.LOSS_CHANGE,
    idea="Follows a small change in the row's weight through every step of training to the target's loss.",
    formula=r"-\,g^*(\theta_T) \cdot \frac{d\theta_T}{dw_i}",
    assumes="A run that can be replayed, and that responds smoothly to small changes.",
    cost="A few training runs for each target.",
    citation="Chen and others 2021",
    needs=(TRAINING,),
    options=Options,
    seconds=lambda problem, _: 6 * problem.model.size.run_seconds,
    pairwise=pairwise,
    self_influence=self_influence,
)
