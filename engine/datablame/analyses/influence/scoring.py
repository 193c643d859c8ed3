"""Running an estimator, through the cache, and adding the warnings that any estimator's scores need."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from datablame.analyses.influence import dominant_rows
from datablame.context.study_context import StudyContext
from datablame.data.rows import Rows
from datablame.estimators.declaration import Estimator, Problem, Scores
from datablame.estimators.shared import model_bank, running
from datablame.estimators.shared.measured_refits import measured_by
from datablame.metrics.protocol import Metric
from datablame.numerics.arrays import Array

_DISK_SECONDS_PER_SCORE = 5e-7
_MANY_SCORES = 1_000_000


def cached_scores(
    context: StudyContext,
    estimator: Estimator[Any],
    options: Any,
    positions: Array,
    *,
    joint: bool = False,
    targets: Rows | None = None,
    needs_stderr: bool = True,
) -> Scores:
    """Influence on the targets at `positions`: (targets, training rows).

    `targets` are the study's own with other labels or weights.
    """
    problem = replace(context.problem(positions, joint), needs_stderr=needs_stderr)
    if targets is not None:
        cache = context.cache.within("other targets", targets.labels, targets.weights)
        problem = replace(problem, data=replace(problem.data, targets=targets), cache=cache, model_cache=context.cache)

    def compute() -> Scores:
        scores = running.pairwise(estimator, problem, options)
        dominance = dominant_rows.warnings(estimator, options, scores.values, problem)
        return replace(scores, warnings=scores.warnings + dominance)

    return _through_cache(context, problem, estimator, key=(options, positions, joint, needs_stderr), compute=compute)


def cached_measured_scores(context: StudyContext, estimator: Estimator[Any], options: Any, metric: Metric) -> Scores:
    """Influence on a metric's true value, for an estimator that retrains: (1, training rows)."""
    problem = measured_by(context.problem(np.arange(1)), metric)
    compute = partial(running.pairwise, estimator, problem, options)
    return _through_cache(context, problem, estimator, key=options, compute=compute)


def cached_self_scores(context: StudyContext, estimator: Estimator[Any], options: Any) -> Scores:
    """Each training row's influence on itself: (training rows,)."""
    problem = context.problem(np.arange(len(context.raw_rows.targets)))

    def compute() -> Scores:
        return running.self_influence(estimator, problem, options)

    return _through_cache(context, problem, estimator, key=(options, "self-influence"), compute=compute)


def _through_cache(
    context: StudyContext, problem: Problem, estimator: Estimator[Any], *, key: object, compute: Callable[[], Scores]
) -> Scores:
    study_warnings = context.warnings
    key = ("scores", estimator.name, key)
    is_partial = model_bank.is_peeking()
    entry = None if is_partial else problem.cache.get(key)
    if entry is None:
        entry = _timed(compute, estimator, problem)
        size = entry["values"].size
        is_quicker_than_disk = size > _MANY_SCORES and entry["seconds"] < _DISK_SECONDS_PER_SCORE * size
        if not is_partial and not is_quicker_than_disk:
            entry = problem.cache.put(key, entry)
    return Scores(
        values=entry["values"],
        warnings=study_warnings + entry["warnings"].tolist(),
        stderr=entry.get("stderr"),
        unit=str(entry["unit"]),
        notes=entry["notes"].tolist(),
        seconds=float(entry["seconds"]),
    )


def _timed(compute: Callable[[], Scores], estimator: Estimator[Any], problem: Problem) -> dict[str, Any]:
    """The scores as a cache entry, with the seconds that they took."""
    start = time.perf_counter()
    scores = compute()
    warnings = list(scores.warnings)
    if not warnings and np.isnan(scores.values.sum()):
        warnings.append("Some scores could not be computed, and are NaN; look for extreme cells in those rows.")
    return {
        "values": scores.values,
        "stderr": scores.stderr,
        "warnings": np.array(warnings, str),
        "notes": np.array(scores.notes, str),
        "unit": scores.unit or estimator.unit,
        "seconds": time.perf_counter() - start,
    }
