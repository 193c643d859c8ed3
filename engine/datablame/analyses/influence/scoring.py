"""Running an estimator, through the cache, and adding the warnings that any estimator's scores need."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from datablame import remarks
from datablame.context.study_context import StudyContext
from datablame.data.rows import Rows
from datablame.errors import listing
from datablame.estimators import influence_function
from datablame.estimators.declaration import Estimator, Problem, Scores
from datablame.estimators.shared import model_bank, running
from datablame.estimators.shared.measured_refits import measured_by
from datablame.metrics.protocol import Metric
from datablame.numerics.arrays import Array
from datablame.remarks import Remark, Remedy

_MANY_SCORES, _DISK_SECONDS_PER_SCORE = 1_000_000, 5e-7
"""So many scores are cached only if computing one takes longer than a slow disk does to write it and read it back."""
_LEAST_TARGETS, _LEAST_ROWS = 8, 30
"""With fewer, one row can top most targets by chance."""


def cached_scores(
    context: StudyContext,
    estimator: Estimator[Any],
    options: Any,
    positions: Array,
    *,
    joint: bool = False,
    targets: Rows | None = None,
    **effort: Any,
) -> Scores:
    """Influence on the targets at `positions`: (targets, training rows).

    `targets` are the study's own with other labels or weights. `effort` sets `needs_stderr` or `most_refits`.
    """
    problem = replace(context.problem(positions, joint), **effort)
    if targets is not None:
        cache = context.cache.within("other targets", targets.labels, targets.weights)
        problem = replace(problem, data=replace(problem.data, targets=targets), cache=cache, model_cache=context.cache)

    def compute() -> Scores:
        scores = running.pairwise(estimator, problem, options)
        dominance = dominance_warnings(estimator, options, scores.values, problem)
        return replace(scores, warnings=scores.warnings + dominance)

    key = options, positions, joint, problem.needs_stderr, problem.most_refits
    return _through_cache(context, problem, estimator, key=key, compute=compute)


def cached_measured_scores(context: StudyContext, estimator: Estimator[Any], options: Any, metric: Metric) -> Scores:
    """Influence on a metric's true value, for an estimator that retrains: (1, training rows)."""
    problem = measured_by(context.problem(np.arange(1)), metric)
    compute = partial(running.pairwise, estimator, problem, options)
    return _through_cache(context, problem, estimator, key=options, compute=compute)


def cached_self_scores(context: StudyContext, estimator: Estimator[Any], options: Any) -> Scores:
    """Each training row's influence on itself: (training rows,)."""
    problem = context.problem(np.arange(len(context.raw_rows.targets)))
    compute = partial(running.self_influence, estimator, problem, options)
    return _through_cache(context, problem, estimator, key=(options, "self-influence"), compute=compute)


def dominance_warnings(estimator: Estimator[Any], options: object, values: Array, problem: Problem) -> list[Remark]:
    """One if the same few rows top most targets, so that a ranking says more about them than about any target."""
    ids = problem.train.ids
    is_exempt = estimator.family == "retraining" or getattr(options, "normalise", False)
    if is_exempt or len(values) < _LEAST_TARGETS or len(ids) < _LEAST_ROWS:
        return []
    tops = np.bincount(np.abs(values[:: len(values) // 500 + 1]).argmax(axis=1))
    few = np.argsort(-tops, kind="stable")[: 2 if len(values) >= 2 * _LEAST_TARGETS else 1]
    if tops[few].sum() < 0.8 * tops.sum():
        return []
    named = listing(ids[few[tops[few] > 0]])
    finding = f"The same few rows top most targets ({named}), as outliers with large gradients do; "
    advice = "to see the rows particular to each target, "
    if not hasattr(options, "normalise") or getattr(options, "form", None) == "steps":
        if influence_function.ESTIMATOR.why_not(problem.model) is not None:
            return [Remark.warning("method", finding, "check those rows first.")]
        advice += "choose influence-function and "
    return [Remark.warning("method", finding, advice, Remedy("normalise", True), ".")]


def _through_cache(
    context: StudyContext, problem: Problem, estimator: Estimator[Any], *, key: object, compute: Callable[[], Scores]
) -> Scores:
    study_warnings = context.warnings
    key = ("scores", estimator.name, key)
    is_partial = model_bank.is_peeking()
    entry = None if is_partial else problem.cache.get(key)
    if entry is None:
        entry = _timed(compute, estimator)
        size = entry["values"].size
        is_quicker_than_disk = size > _MANY_SCORES and entry["seconds"] < _DISK_SECONDS_PER_SCORE * size
        if not is_partial and not is_quicker_than_disk:
            entry = problem.cache.put(key, entry)
    return Scores(
        values=entry["values"],
        warnings=study_warnings + remarks.from_json(entry["warnings"]),
        stderr=entry.get("stderr"),
        unit=str(entry["unit"]),
        notes=remarks.from_json(entry["notes"]) + context.fit_notes,
        seconds=float(entry["seconds"]),
    )


def _timed(compute: Callable[[], Scores], estimator: Estimator[Any]) -> dict[str, Any]:
    """The scores as a cache entry, with the seconds that they took."""
    start = time.perf_counter()
    scores = compute()
    if not scores.warnings and np.isnan(scores.values.sum()):
        scores = scores.warned("Some scores could not be computed, and are NaN; look for extreme cells in those rows.")
    return {
        "values": scores.values,
        "stderr": scores.stderr,
        "warnings": remarks.to_json(scores.warnings),
        "notes": remarks.to_json(scores.notes),
        "unit": scores.unit or estimator.unit,
        "seconds": time.perf_counter() - start,
    }
