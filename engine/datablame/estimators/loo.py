"""Leave-one-out: train without the row, and look.

    score = ℓ*(θ without row i) − ℓ*(θ)

Unit: loss change on removal. Linear models with a known objective are solved exactly, all rows together.
Any other model is fitted once for each row, and compared with a refit on all rows under the same seed.

Assumes nothing, but a model that trains with randomness adds its own noise to every score.

Cook, "Detection of Influential Observation in Linear Regression", 1977.
"""

from collections.abc import Iterator

import numpy as np

from datablame.estimators.declaration import Estimator, Problem, Scores
from datablame.estimators.shared import retraining
from datablame.estimators.shared.halves import RefitOptions
from datablame.models.capabilities import LINEAR_HEAD, REFIT
from datablame.models.capabilities.linear_head import LinearHead
from datablame.numerics.arrays import Array, blocks, dense
from datablame.numerics.linear import removal
from datablame.numerics.losses import LOGISTIC, SMALLEST_PROBABILITY, Softmax
from datablame.progress import track
from datablame.remarks import Remark
from datablame.results import Unit


def pairwise(problem: Problem, options: RefitOptions) -> Scores:
    head = _exact_head(problem)
    if head is None:
        refits = retraining.leave_one_out(problem)
        return _with_seed_noise(problem, problem.reduced(refits.changes[:, problem.positions].T), refits.warnings)
    targets = problem.targets
    warnings = head.caveats(exact=True) + head.lone_rows()
    features = head.design(targets)
    outputs = features @ head.optimum.theta
    before = head.target_loss.value(outputs, targets.labels)
    shifts = head.exact_shifts(warnings)

    def changes() -> Iterator[tuple[slice, Array]]:
        parts = blocks(len(shifts), outputs.size)
        for rows in track(parts, "Scoring the rows"):
            after = head.target_loss.value(outputs + removal.moved_outputs(shifts[rows], features), targets.labels)
            yield rows, _capped(after, head, rows) - before

    return Scores(problem.by_rows(changes()), warnings)


def self_influence(problem: Problem, options: RefitOptions) -> Scores:
    head = _exact_head(problem)
    if head is None:
        refits = retraining.leave_one_out(problem)
        return _with_seed_noise(problem, refits.self_influence, refits.warnings)
    warnings = head.caveats(exact=True) + head.lone_rows()
    labels = problem.train.labels
    moves = np.einsum("id,idc->ic", dense(head.objective.features), head.exact_shifts(warnings))
    after = _capped(head.target_loss.value(head.outputs + moves, labels), head, slice(None))
    return Scores(after - head.target_loss.value(head.outputs, labels), warnings)


def _with_seed_noise(problem: Problem, values: Array, warnings: list[Remark]) -> Scores:
    """The standard error is how far the same loss moves when nothing but the seed changes."""
    if not problem.model.get(REFIT).is_noisy:
        return Scores(values, warnings)
    refits = retraining.reseeded(problem, np.ones(len(problem.train), bool))
    if values.ndim == 1:
        noise = refits.losses[:, : len(values)].std(axis=0, ddof=1)
    else:
        noise = refits.on_targets(problem).std(axis=1, ddof=1, keepdims=True)
    if not (noise > 1e-9).any():
        return Scores(values, warnings)
    note = (
        f"Another seed alone moves this loss by about {noise.mean():.2g}, and "
        f"{np.mean(np.abs(values) > 2 * noise):.0%} of the scores are beyond twice that."
    )
    return Scores(values, warnings, stderr=noise + np.zeros_like(values)).noted(note)


def _exact_head(problem: Problem) -> LinearHead | None:
    """The linear head, if solving it is all that retraining would do."""
    if not problem.model.has(LINEAR_HEAD):
        return None
    head = problem.model.get(LINEAR_HEAD).most_exact
    return head if head.fixed_part is None and not head.is_wide else None


def _capped(losses: Array, head: LinearHead, rows: slice) -> Array:
    """Without the last row of a class, that class's log loss is infinite. It gets the usual ceiling."""
    if isinstance(head.target_loss, Softmax) or head.target_loss is LOGISTIC:
        is_last = (np.bincount(head.train.labels) == 1)[head.train.labels[rows]]
        losses[is_last] = np.minimum(losses[is_last], -np.log(SMALLEST_PROBABILITY))
    return losses


def seconds(problem: Problem, options: RefitOptions) -> float:
    head = _exact_head(problem)
    if head is not None:
        return head.solving_seconds() + head.exact_seconds()
    return retraining.seconds(problem, len(problem.train))


ESTIMATOR = Estimator(
    name="loo",
    title="Leave-one-out",
    family="retraining",
    unit=Unit.LOSS_CHANGE,
    idea="Really trains the model again without each row, and measures the difference.",
    formula=r"\ell^*(\theta_{-i}) - \ell^*(\theta)",
    assumes="That the penalty, class weights and scaling stay as they were. A row with a twin looks unimportant.",
    cost="One fit for each row. Linear models share most of that work.",
    citation="Cook 1977",
    needs=(REFIT, LINEAR_HEAD),
    options=RefitOptions,
    seconds=seconds,
    pairwise=pairwise,
    self_influence=self_influence,
)
