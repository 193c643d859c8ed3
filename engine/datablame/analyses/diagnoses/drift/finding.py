"""Drift: the labels' level, the rows themselves, or the metric moves between training and test rows, or over time.

If the population changed, a classifier can tell test rows from training rows. If only the labelling did, the rows are
alike and the labels alone move. Which side is then right, only the user can say.
"""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import stats

from datablame.analyses.changes import intervals, judge
from datablame.analyses.changes.change import Drop, Reweight
from datablame.analyses.changes.gain import Gain
from datablame.analyses.changes.judge import Fold
from datablame.analyses.columns import reliance
from datablame.analyses.diagnoses.causes import causes
from datablame.analyses.diagnoses.causes.confirmation import Cause
from datablame.analyses.diagnoses.drift import shifts
from datablame.analyses.diagnoses.drift.shifts import Shift, label_shift, time_column, time_ranks
from datablame.analyses.diagnoses.finding import COLUMNS_PAGE, Bar, Diagnosis, Finding, Proposal, figures
from datablame.context import measures
from datablame.context.study_context import StudyContext
from datablame.data.target_types.texts import refuse_texts
from datablame.errors import ModelError, OptionError, UnavailableError, listing
from datablame.metrics.protocol import sign
from datablame.metrics.slices import Sliced
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array
from datablame.remarks import Remark, Remedy

_TOLD_APART = 0.7
"""The ROC AUC from which test rows count as unlike the training rows."""
_LEANS_ON = 0.1
"""A column's share of what all the columns are worth to the model."""
_MOST_WEIGHT = 10.0
"""Beyond it a few rows would carry the reweighted fit, whose gain would then be noise."""
_PERIODS = 4
"""Quarters: the first and the last lie far apart, and each keeps enough rows to measure."""
_WHO_IS_RIGHT: dict[str | None, list[str | Remedy]] = {
    None: [" So they were labelled differently. If the test labels are checked, ", Remedy("verified", "test"), "."],
    "test": [" The test labels are verified, so the training labels are off."],
    "all": [" So the outcome itself has changed."],
}


def find(context: StudyContext, metric: Sliced) -> Finding:
    data = context.raw_rows
    refuse_texts(data.target_type, "Finding drift")
    if not data.has_test:
        raise UnavailableError("Drift shows between training and test rows, and there are no test rows; give some.")
    time, shift = time_column(context), label_shift(data.train, data.targets)
    is_later = time is not None and time_ranks(context, time)[0].max() <= time_ranks(context, time)[1].min()
    blind_spot = "drift over time, with no time column" if time is None else ""
    if data.holds_out and context.definition.roles.split is None and time is None:
        raise UnavailableError(
            "The test rows are a random draw, which cannot drift; give a test file or a time column."
        )
    if shift.is_clear and (rule := _rule_behind(context, metric, shift)) is not None:
        summary = f"The labels' level differs only through the rows with {rule}."
        return Finding(state="clear", summary=summary, badge="explained")

    are_apart = shifts.odds_of_test(context)[0] >= _TOLD_APART
    moved = shifts.moved_columns(context, time) if are_apart else []
    is_labelling = not are_apart and not (is_later and context.definition.roles.time is not None)
    if not shift.is_clear:
        moved = moved and _leaned_on(context, metric, moved)
        found = _of_rows(context, metric, moved, time) if moved else _over_time(context, metric, time)
        clear = "The test rows are like the training rows in their labels, and in what the model leans on."
        return found or Finding(state="clear", summary=clear, blind_spot=blind_spot)

    old, new = shift.told(shift.old), shift.told(shift.new)
    finding = Finding(
        state="fault",
        summary="",
        bars=[Bar("training rows", shift.old, old), Bar("test rows", shift.new, new, is_bad=True)],
        links=[COLUMNS_PAGE],
        columns=moved,
        explains=_symptoms(context, metric, of_labels=not is_labelling),
    )
    if not is_labelling:
        span = "over time" if is_later else "from the training to the test rows"
        lead = f"{shift.subject} {'rose' if shift.new > shift.old else 'fell'} from {old} to {new} {span}."
        rest = f" The rows changed too, most in {listing(moved, 3)}." if moved else ""
        return _with_remedies(context, metric, replace(finding, lead=lead, summary=lead + rest), time)
    lead = f"{shift.subject} is {old} in the training rows and {new} in the test rows, though the rows are alike."
    summary = Remark.note("label", lead, *_WHO_IS_RIGHT[context.definition.verified])
    return _with_remedies(context, metric, replace(finding, lead=lead, summary=summary), time)


# What it explains, and what explains it.


def _leaned_on(context: StudyContext, metric: Sliced, names: list[Hashable]) -> list[Hashable]:
    with suppress(UnavailableError):  # Stored predictions cannot be made again.
        worth = reliance.losses(context, metric).clip(lower=0)
        return [name for name in names if worth[name] > _LEANS_ON * worth.sum()]
    return names


def _rule_behind(context: StudyContext, metric: Sliced, shift: Shift) -> str | None:
    """A cause without whose rows most of the shift is gone."""
    data = context.raw_rows
    for cause in _causes(context, metric):
        rest = data.train.take(np.flatnonzero(~data.train.ids.isin(cause.rows)))
        if label_shift(rest, data.targets).size < shift.size / 2 and not _is_a_period(context, cause):
            return cause.rule
    return None


def _causes(context: StudyContext, metric: Sliced) -> list[Cause]:
    with suppress(UnavailableError):
        return [one for one in causes.search(context, metric).listed if one.is_confirmed or one.candidate.is_anomaly]
    return []


def _is_a_period(context: StudyContext, cause: Cause) -> bool:
    """Whether some span of time holds far more of its rows than of the other training rows, by Kuiper's statistic."""
    if (time := time_column(context)) is None:
        return False
    ranks, inside = time_ranks(context, time)[0], context.raw_rows.train.ids.isin(cause.rows)
    sides = (stats.ks_2samp(ranks[inside], ranks[~inside], side, "asymp") for side in ("less", "greater"))
    return bool(sum(one.statistic for one in sides) > 1 / _PERIODS + 1 / np.sqrt(inside.sum()))


def _symptoms(context: StudyContext, metric: Sliced, *, of_labels: bool) -> frozenset[str]:
    """A confirmed cause that is spread over time is a fault of its own, and labels that differ may be wrong."""
    has_own_cause = any(one.is_confirmed and not _is_a_period(context, one) for one in _causes(context, metric)[:1])
    is_symptom = {"slices": True, "causes": not has_own_cause, "labels": of_labels}
    return frozenset(kind for kind in is_symptom if is_symptom[kind])


def _of_rows(context: StudyContext, metric: Sliced, moved: list[Hashable], time: Hashable | None) -> Finding:
    """The rows moved and the labels' level did not. That is a fault only if following them helps."""
    lead = f"The test rows differ from the training rows in {listing(moved, 3)}, which the model leans on."
    finding = Finding(
        state="observation", summary=lead, lead=lead, columns=moved, links=[COLUMNS_PAGE], is_notable=True
    )
    finding = _with_remedies(context, metric, finding, time)
    if not finding.cost > 0:
        return finding
    return replace(finding, state="fault", explains=_symptoms(context, metric, of_labels=False))


def _over_time(context: StudyContext, metric: Sliced, time: Hashable | None) -> Finding | None:
    """Where training and test rows are alike as wholes: the labels' level and the metric, early against late."""
    if time is None:
        return None
    data, (in_train, in_test) = context.model_inputs, time_ranks(context, time)
    (early, late), (early_targets, late_targets) = (_ends(ranks) for ranks in (in_train, in_test))
    if min(map(len, (early, late, early_targets, late_targets))) < judge.LEAST_ROWS:
        return None
    shift, scale = label_shift(data.train.take(early), data.train.take(late)), measures.scale_of(context, metric)
    sentences, bars = [], []
    if shift.is_clear:
        old, new = shift.told(shift.old), shift.told(shift.new)
        sentences.append(f"{shift.subject} went from {old} in the earliest training rows to {new} in the latest.")
        bars = [Bar("earliest", shift.old, old), Bar("latest", shift.new, new, is_bad=True)]
    gap, predictions = Sliced(metric.metric, late_targets, against=early_targets), context.predictions(data.targets)
    if gap.applies_to(data.targets, predictions):
        difference, margin = intervals.of_figure(gap, data.targets, predictions, 1 - shifts.BY_CHANCE)
        if -sign(metric) * difference > margin:
            first = Sliced(metric.metric, early_targets).value(data.targets, predictions)
            bars = list(reversed(figures(scale, ("latest", first + difference), ("earliest", first))))
            span = f"from {bars[0].text} on the earliest test rows to {bars[1].text} on the latest"
            sentences.append(f"The {scale.title} worsens over time, {span}.")
    if not sentences:
        return None
    finding = Finding(state="observation", summary=" ".join(sentences), lead=sentences[0], bars=bars, is_notable=True)
    finding = _with_remedies(context, metric, finding, time)
    return replace(finding, state="fault") if finding.cost > 0 else finding


def _ends(ranks: Array) -> tuple[Array, Array]:
    """Positions in the first and in the last period."""
    low, high = np.quantile(ranks, [1 / _PERIODS, 1 - 1 / _PERIODS])
    return np.flatnonzero((ranks <= low) & (ranks < high)), np.flatnonzero((ranks >= high) & (ranks > low))


# What helps.


def _with_remedies(context: StudyContext, metric: Sliced, finding: Finding, time: Hashable | None) -> Finding:
    """With a sentence on each remedy that was tried. The best real gain is the cost."""
    tried: dict[str, Gain] = {}
    if time is not None:
        ranks = time_ranks(context, time)[0]
        change = Drop.in_training(context.raw_rows, ranks < np.median(ranks))
        if (gain := judge.tried(context, change, metric)) is not None:
            tried["Training on the later half alone"] = gain
            question = "Will the rows to come be like the latest ones?"
            finding = replace(finding, proposals=[Proposal(change, finding.lead, gain, question=question)])
    if context.model.has(REFIT):
        with suppress(OptionError, ModelError):  # Not every model takes weights.
            gain = judge.cross_fitted(context, list(_reweighted(context)), metric, has_control=False)
            tried["Weighting the training rows to match"] = gain
    outcomes = [f" {name}: {f'the {gain.movement}' if gain.is_real else gain.outcome}." for name, gain in tried.items()]
    parts = finding.summary.parts if isinstance(finding.summary, Remark) else (finding.summary,)
    finding = replace(finding, summary=Remark.note("split", *parts, *outcomes))
    real = [gain for gain in tried.values() if gain.is_real]
    return finding.with_cost_of(max(real, key=lambda gain: gain.size)) if real else finding


def _reweighted(context: StudyContext) -> Iterator[Fold]:
    """Classes are weighted to their shares in the other half of the targets, and numbers by their rows' odds."""
    data, odds = context.raw_rows, shifts.odds_of_test(context)[1]
    for judges in (context.selection_targets, np.delete(np.arange(len(data.targets)), context.selection_targets)):
        if len(data.classes):
            sides = np.delete(data.targets.labels, judges), data.train.labels
            wanted, given = (np.bincount(labels, minlength=len(data.classes)) + 1 for labels in sides)
            weights = (wanted / given)[data.train.labels]
        elif len(odds):
            weights = odds
        else:
            raise OptionError("The rows are alike, so there is nothing to weight them by.")
        weights = (weights / weights.mean()).clip(1 / _MOST_WEIGHT, _MOST_WEIGHT)
        yield Fold(Reweight(data.train_positions, weights / weights.mean()), judges)


DIAGNOSIS = Diagnosis("drift", "Drift", "drift", find)
