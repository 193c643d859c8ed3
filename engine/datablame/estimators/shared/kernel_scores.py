"""What the two kernel estimators share: choosing the number of refits, and scoring with a model's kernel."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from datablame.errors import ModelError
from datablame.estimators.declaration import Estimator, Problem, Scores
from datablame.estimators.shared import halves, retraining
from datablame.estimators.shared.halves import RefitOptions
from datablame.estimators.shared.model_bank import is_peeking
from datablame.models.capabilities import REFIT, Capability
from datablame.models.capabilities.kernel import Kernel, KernelScores
from datablame.numerics.arrays import Array, blocks
from datablame.numerics.kernels import leaf_smoother
from datablame.progress import expect, in_stages, track
from datablame.remarks import Remark, Remedy
from datablame.results import Unit
from datablame.store.cache import Entry

K = TypeVar("K", bound=Kernel)

SHARPENING_REFITS = 10
"""Enough for a standard error, at the cost of about five fits."""
SHARPEN = Remedy("refits", SHARPENING_REFITS)
_REFITTED_ROWS, _ROWS_OF_OVERHEAD = 60_000, 1000
"""The default's refits share this much work, so they grow fewer as the table grows: 30 for 1,000 rows, 10 for 5,000.
A fit's fixed cost counts as so many rows. `benchmarks.cliffs` and `benchmarks.faithfulness` would show a change."""
_MOST_LEAF_CELLS = 20_000_000
"""Training rows times the trees of all the default refits, which bounds their memory."""
_ERROR_GROUPS = 5
"""The standard error scores every group again, so they are few."""
_TARGETS_IN_BLOCK = 256
"""The fewest, so that a block's solve is shared by many targets."""


def estimator(kind: Capability[K], *, name: str, title: str, idea: str, assumes: str) -> Estimator[RefitOptions]:
    return Estimator(
        name=name,
        title=title,
        family="kernel",
        unit=Unit.RANKING,
        idea=idea,
        formula=r"g^* \cdot \left[k^* (\mu I + W K)^{-1}\right]_i \, e_i",
        assumes=assumes,
        cost="About one fit, and half a fit for each refit. Then little for each target.",
        citation="datablame's own, after the representer theorem",
        needs=(kind,),
        options=RefitOptions,
        seconds=partial(seconds, kind),
        pairwise=partial(pairwise, kind),
        self_influence=partial(self_influence, kind),
        anytime=True,
        pools_refits=True,
    )


def default_refits(problem: Problem, kernel: Kernel) -> int:
    """As many as are cheap for this size of table and model, or none."""
    rows = len(problem.train)
    affordable = min(_REFITTED_ROWS // (rows + _ROWS_OF_OVERHEAD), _MOST_LEAF_CELLS // (rows * kernel.tree_count + 1))
    return min(affordable // 2 * 2, problem.most_refits) if _can_sharpen(problem, kernel) else 0


def pairwise(kind: Capability[K], problem: Problem, options: RefitOptions) -> Scores:
    kernel = problem.model.get(kind)
    positions, labels = problem.positions, problem.data.targets.labels[problem.positions]

    def score(fitted: KernelScores) -> Array:
        if problem.joint:
            return fitted.pairwise(positions, labels, problem.shares)
        parts = blocks(len(positions), len(problem.train) // 5, least=_TARGETS_IN_BLOCK)
        scored = track(parts, "Scoring the rows", _scoring_seconds(problem, kernel))
        return problem.by_targets((part, fitted.pairwise(positions[part], labels[part], None)) for part in scored)

    return _scores(problem, kernel, options, score)


def self_influence(kind: Capability[K], problem: Problem, options: RefitOptions) -> Scores:
    kernel = problem.model.get(kind)

    def score(fitted: KernelScores) -> Array:
        expect("Scoring the rows", _scoring_seconds(replace(problem, joint=True), kernel))
        return fitted.self_influence()

    scores = _scores(problem, kernel, options, score)
    estimated = "With so many rows, each one's weight in its own prediction is estimated from its leaves' sizes."
    is_estimated = kernel.tree_count and len(problem.train) > leaf_smoother.MOST_EXACT_SELF_WEIGHTS
    return scores.noted(estimated) if is_estimated else scores


def seconds(kind: Capability[K], problem: Problem, options: RefitOptions) -> float:
    kernel = problem.model.get(kind)
    refits = default_refits(problem, kernel) if options.refits is None else options.refits
    return halves.seconds(problem, refits) + (1 + refits / 2) * _scoring_seconds(problem, kernel)


def _scores(problem: Problem, kernel: Kernel, options: RefitOptions, score: Callable[[KernelScores], Array]) -> Scores:
    banked, notes = _refits(replace(problem, cache=kernel.cache), kernel, options)
    notes = [Remark.note("method", f"These scores are for {kernel.name}."), *notes]
    if not banked:
        return Scores(score(kernel.of_model()), notes=notes)
    stderr, warnings = None, []
    if not is_peeking():
        warnings = retraining.reproduction_up_to_seed(replace(problem, cache=kernel.cache))
        if problem.needs_stderr and len(banked) > 1:
            groups = [banked[first::_ERROR_GROUPS] for first in range(min(_ERROR_GROUPS, len(banked)))]
            by_group = in_stages(lambda group: score(kernel.of_refits(group)), groups, "Measuring the scores' error")
            stderr = halves.mean_and_stderr(by_group)[1]
    return Scores(score(kernel.of_refits(banked)), warnings, stderr=stderr, notes=[*notes, halves.note(banked)])


def _refits(problem: Problem, kernel: Kernel, options: RefitOptions) -> tuple[list[Entry], list[Remark]]:
    """The banked pairs of refits, and notes. The default does without where they fail, or describe another model."""

    def alone(reason: str) -> tuple[list[Entry], list[Remark]]:
        return [], [Remark.note("method", reason)]

    if options.refits and problem.model.has(REFIT) and not kernel.gains_from_refits:
        return alone("No model was retrained, since these scores are the exact mean over all halves already.")
    if is_peeking() and not halves.has_begun(problem, "kernel"):
        return [], []
    if options.refits is not None:
        return halves.fitted(problem, "kernel", kernel.subset_fits, options.refits) if options.refits else [], []
    refits, notes = default_refits(problem, kernel), []
    if refits < SHARPENING_REFITS and _can_sharpen(problem, kernel):
        cost = f", which costs about {SHARPENING_REFITS // 2} fits of the model."
        notes.append(Remark.note("method", "To sharpen this, ", SHARPEN, cost))
    try:
        if refits and retraining.reproduction_up_to_seed(problem):
            return alone("They rest on the model alone, since retraining does not reproduce it.")
        return halves.fitted(problem, "kernel", kernel.subset_fits, refits) if refits else [], notes
    except ModelError:
        return alone("They rest on the model alone, since it cannot be fitted on half of the rows.")


def _can_sharpen(problem: Problem, kernel: Kernel) -> bool:
    return kernel.gains_from_refits and problem.model.has(REFIT)


def _scoring_seconds(problem: Problem, kernel: Kernel) -> float:
    target_count = 1 if problem.joint else len(problem.positions)
    return len(problem.train) * max(kernel.tree_count, 100) * (1e-7 + 2e-9 * target_count)
