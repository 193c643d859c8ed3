"""From candidates to causes: retrain without each, choose on one half of the targets, and confirm on the other."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from datablame.analyses.causes import search
from datablame.analyses.causes.candidates import Candidate
from datablame.analyses.causes.halves import Halves, confidence
from datablame.analyses.changes import intervals, linear_estimate, refits
from datablame.analyses.changes.change import Change
from datablame.analyses.changes.intervals import MetricChange
from datablame.context.study_context import StudyContext
from datablame.errors import ModelError, OptionError
from datablame.metrics.protocol import Metric, sign
from datablame.metrics.slices import Sliced
from datablame.models.capabilities import LINEAR_HEAD, REFIT
from datablame.numerics.arrays import Array
from datablame.progress import in_stages

_MOST_TRIED = 10
_LEAST_GAIN = 0.01
"""As a share of the metric's distance from perfect."""
_SELECTION_LEVEL = 0.6
"""A gain must be about a standard error to make a finalist, since each one widens the others' intervals."""
_NEARLY_AS_GOOD = 0.5
_LABEL_HANDICAP = 0.5


@dataclass(frozen=True, eq=False)
class Trial:
    """How a group of training rows is undone, and what judges the outcome."""

    context: StudyContext
    halves: Halves
    metric: Metric
    guard: Metric
    """It must improve too. Dropping rows of one class moves a threshold, which lifts some metrics and mends nothing."""
    undo: Callable[[Array], Change]
    """From a mask of the training rows to the change that undoes them."""
    retrain: bool = True

    def compare(
        self,
        rows: Array,
        positions: Array,
        *,
        level: float,
        given: Array | None = None,
        metric: Metric | None = None,
        seeds: int = refits.SEEDS,
    ) -> MetricChange:
        """On the targets at `positions`: from undoing the rows `given`, to undoing `rows` as well."""
        given = np.zeros_like(rows) if given is None else given
        before, after = (
            refits.refitted(self.context, self.undo(mask), seeds, tune=False) for mask in (given, given | rows)
        )
        sliced = Sliced(metric or self.metric, positions)
        return intervals.compare(sliced, self.context.model_inputs.targets, before, after, level)

    def estimate(
        self, rows: Array, positions: Array, *, given: Array | None = None, metric: Metric | None = None
    ) -> float:
        """The gain in the same, without retraining."""
        given, sliced = np.zeros_like(rows) if given is None else given, Sliced(metric or self.metric, positions)
        before = linear_estimate.metric_change(self.context, self.undo(given), sliced)
        return sign(sliced) * (linear_estimate.metric_change(self.context, self.undo(given | rows), sliced) - before)

    def selection_gain(self, rows: Array, given: Array) -> float:
        """What undoing these rows adds, in units of the least gain that counts. −∞ if that cannot be fitted."""

        def gain(metric: Metric) -> float:
            selection, least = self.halves.selection, self.least_gain(metric)
            if not self.retrain:
                return self.estimate(rows, selection, given=given, metric=metric) / least
            outcome = self.compare(rows, selection, given=given, metric=metric, level=_SELECTION_LEVEL, seeds=1)
            return outcome.gain / least if outcome.low > 0 else min(outcome.gain / least, 1)

        try:
            self.undo(rows | given).applied(self.context.model_inputs.train)
            return float(np.nanmin([gain(metric) for metric in {self.guard, self.metric}]))
        except (OptionError, ModelError):  # Too few rows or classes are left.
            return -np.inf

    def least_gain(self, metric: Metric) -> float:
        targets = self.context.model_inputs.targets
        value = Sliced(metric, self.halves.selection).value(targets, self.context.predictions(targets))
        return _LEAST_GAIN * max(abs(1 - value if metric.greater_is_better and value >= 0 else value), 1e-9)

    @cached_property
    def fit_seconds(self) -> float:
        if self.retrain:
            return self.context.model.get(REFIT).seconds()
        return self.context.linear_proxy.head.solving_seconds() / 4


@dataclass(frozen=True, eq=False)
class Finalist:
    candidate: Candidate
    estimated_gain: float
    outcome: MetricChange | None = None
    """On the evaluation targets, if the model was retrained."""
    is_confirmed: bool = False


def finalists(trial: Trial, candidates: list[Candidate], count: int) -> list[Finalist]:
    """The confirmed causes by their gain, and then the suspects by their evidence."""
    chosen = _choose(trial, shortlist(candidates), count)
    judged = [Finalist(one, trial.estimate(one.rows, trial.halves.evaluation)) for one in chosen]
    if not trial.retrain:
        suspects = [one for one in judged if one.candidate.is_anomaly or one.estimated_gain > 0]
        return sorted(suspects, key=lambda one: not one.candidate.is_anomaly)
    confirmed_rows = np.zeros(len(trial.context.raw_rows.train), bool)

    def judge(finalist: Finalist) -> Finalist:
        finalist = _judged(trial, finalist, given=confirmed_rows, level=confidence(len(chosen)))
        if finalist.is_confirmed:
            confirmed_rows[finalist.candidate.rows] = True
        return finalist

    judged = list(in_stages(judge, judged, "Confirming by retraining", trial.fit_seconds))
    return sorted(filter(_is_worth_listing, judged), key=_order)


def _is_worth_listing(finalist: Finalist) -> bool:
    """Short of being confirmed, its rows are plainly odd, or both halves of the targets gain by undoing them."""
    candidate, outcome = finalist.candidate, finalist.outcome
    assert outcome is not None
    is_near_miss = outcome.gain > (outcome.high - outcome.low) / 4 and not candidate.names_label
    return finalist.is_confirmed or candidate.is_anomaly or is_near_miss


def _order(finalist: Finalist) -> tuple[int, float]:
    if finalist.is_confirmed and finalist.outcome is not None:
        return 0, -finalist.outcome.gain
    return 1 if finalist.candidate.is_anomaly else 2, -finalist.candidate.merit


def shortlist(candidates: list[Candidate]) -> list[Candidate]:
    """Of rules with nearly the same rows, the one with the best evidence."""
    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda one: (not one.is_anomaly, -one.merit, one.length)):
        if all(search.jaccard(candidate.rows, other.rows) < 0.8 for other in kept):
            kept.append(candidate)
    return kept[:_MOST_TRIED]


def promising(trial: Trial, candidates: list[Candidate]) -> list[Candidate]:
    """For a linear model a Newton step is nearly a refit, and spares those of rules that would plainly not help.

    It keeps the scaling of the features, which a wrong unit spoils, so it does not rule out an anomaly.
    """
    if not trial.retrain or not trial.context.model.has(LINEAR_HEAD):
        return candidates
    rough, undone = replace(trial, retrain=False), np.zeros(len(trial.context.raw_rows.train), bool)
    return [one for one in shortlist(candidates) if one.is_anomaly or rough.selection_gain(one.rows, undone) > 0]


def _choose(trial: Trial, candidates: list[Candidate], count: int) -> list[Candidate]:
    """Each further rule must add to those before it, since many groups make up for a fault that lies elsewhere."""
    undone = np.zeros(len(trial.context.raw_rows.train), bool)

    def gain_alone(candidate: Candidate) -> float:
        return trial.selection_gain(candidate.rows, undone) * (_LABEL_HANDICAP if candidate.names_label else 1)

    gains = dict(zip(candidates, in_stages(gain_alone, candidates, "Trying each rule", trial.fit_seconds), strict=True))
    left = [one for one in candidates if gains[one] > 1 or (one.is_anomaly and gains[one] > -np.inf)]
    chosen: list[Candidate] = []
    while left and len(chosen) < count:
        best = max(left, key=gains.__getitem__)
        enough = min(gains[best], _NEARLY_AS_GOOD * gains[best])
        rivals = [one for one in left if _overlap(one, best) and (one.is_anomaly or gains[one] >= enough)]
        best = max(rivals, key=lambda one: (one.is_anomaly, one.merit))
        if not chosen or best.is_anomaly or trial.selection_gain(best.rows, undone) > 1:
            chosen.append(best)
            undone = undone | best.rows
            left = [one for one in left if not _overlap(one, best)]
        else:
            left.remove(best)
    return chosen


def _overlap(first: Candidate, second: Candidate) -> bool:
    return search.shared_part(first.rows, second.rows) >= search.SAME_ROWS


def _judged(trial: Trial, finalist: Finalist, *, given: Array, level: float) -> Finalist:
    """It must help clearly, by itself and beyond the causes before it, and not at the cost of the other targets."""
    rows, evaluation = finalist.candidate.rows, trial.halves.evaluation
    outcome = trial.compare(rows, evaluation, level=level)
    every_target = np.arange(len(trial.context.raw_rows.targets))
    is_confirmed = (
        outcome.low > 0
        and outcome.gain > trial.least_gain(trial.metric)
        and trial.compare(rows, evaluation, metric=trial.guard, level=level).gain > 0
        and trial.compare(rows, every_target, metric=trial.guard, level=level).high > 0
        and (not given.any() or _adds_to(trial, rows, given=given, level=level))
    )
    return replace(finalist, outcome=outcome, is_confirmed=is_confirmed)


def _adds_to(trial: Trial, rows: Array, *, given: Array, level: float) -> bool:
    try:
        return trial.compare(rows, trial.halves.evaluation, given=given, level=level).low > 0
    except (OptionError, ModelError):  # Too few rows or classes are left.
        return False
