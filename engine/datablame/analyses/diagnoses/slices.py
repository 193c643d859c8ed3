"""Where among the targets does the model do badly?"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from datablame.analyses.changes import intervals
from datablame.analyses.diagnoses.finding import Diagnosis, Finding, Link, figures, with_and_without
from datablame.analyses.diagnoses.rules import candidates, columns, search
from datablame.analyses.diagnoses.rules.candidates import Candidate, Halves
from datablame.context import measures
from datablame.context.measures import Measure
from datablame.context.study_context import StudyContext
from datablame.data.target_types.texts import refuse_texts
from datablame.metrics.protocol import Metric, sign
from datablame.metrics.slices import Sliced
from datablame.numerics.arrays import Array
from datablame.pandas_versions import TEXT
from datablame.remarks import Remark
from datablame.wording import Scale

_PLAIN_MERIT = 3.0
"""A rule that is not confirmed is listed only with this much evidence."""
_FEW_ROWS = 30
"""With fewer training rows, a slice is thinly covered whatever its share."""
_AS_HARD = 0.75
"""Training rows count as hard too from this share of the test rows' loss, which they always undercut a little."""
_BY_CHANCE = 0.001
"""Low, since a lack of training rows is called a fault, and the slice was picked from many."""
_COLUMNS = {
    "rule": TEXT,
    "rows": object,
    "size": int,
    "value": float,
    "low": float,
    "high": float,
    "others": float,
    "confirmed": bool,
    "training_rows": int,
    "too_few": bool,
    "summary": TEXT,
}


@dataclass(frozen=True, eq=False)
class WeakSlices:
    table: pd.DataFrame
    """A line for each rule, the confirmed ones first."""
    summary: str
    scale: Scale
    remarks: tuple[Remark, ...]


def weak_slices(context: StudyContext, k: int = 5, *, measure: Measure = None) -> WeakSlices:
    candidates.check_count(k)
    return _weak_slices(context, measures.judging_metric(context, measure), k)


def _weak_slices(context: StudyContext, metric: Sliced, k: int = 5) -> WeakSlices:
    refuse_texts(context.raw_rows.target_type, "Finding weak slices")
    halves = Halves.of(context, metric.positions)
    found = candidates.remembered(context, ("weak slices", k), lambda: _search(context, halves.selection, k))
    test = _Test(context, metric.metric, halves.evaluation, level=1 - 0.05 / max(len(found), 1))
    tested = [(one, line) for one in found if (line := test.line(one)) is not None]
    lines = [line for one, line in tested if line["confirmed"] or one.merit > _PLAIN_MERIT]
    table = pd.DataFrame(lines, columns=list(_COLUMNS)).astype(_COLUMNS)
    table = table.sort_values("confirmed", ascending=False, kind="stable", ignore_index=True)
    no_finding = "No weak slice was found: the model does not clearly do worse on any group of the test rows."
    basis = Remark.note(
        "judge",
        f"Rules were chosen on {len(halves.selection):,} of the targets. The figures are for "
        f"{len(halves.evaluation):,} others, and their intervals allow for the number of rules.",
    )
    summary = table["summary"].iloc[0] if table["confirmed"].any() else no_finding
    return WeakSlices(table, summary, measures.scale_of(context, metric), (basis, *measures.notes(context, metric)))


def find(context: StudyContext, metric: Sliced) -> Finding:
    """Only a lack of training rows is a fault of its own. Another slice is hard, or the symptom of a cause."""
    slices = _weak_slices(context, metric)
    confirmed = slices.table[slices.table["confirmed"]].sort_values("too_few", ascending=False, kind="stable")
    if confirmed.empty:
        return Finding(state="clear", summary=slices.summary)
    first, scale = confirmed.iloc[0], slices.scale
    finding = Finding(
        state="observation",
        summary=first["summary"],
        subject=first["rule"],
        rows=first["rows"],
        bars=figures(scale, (f"{scale.title} there", first["value"]), ("elsewhere", first["others"])),
        links=[
            Link("See the slices and their causes", "overview", "slices", {"cause.number": None, "weak.number": None})
        ],
    )
    whole, rest = with_and_without(context, metric, context.raw_rows.targets.ids.isin(first["rows"]))
    if not first["too_few"] or np.isnan(rest):
        return finding
    badge = f"costs up to {scale.amount(harmed=whole, unharmed=rest)}"
    return replace(finding, state="fault", cost=max(sign(metric) * (rest - whole), 0), badge=badge)


def _search(context: StudyContext, selection: Array, count: int) -> list[Candidate]:
    """By the loss. The label is named only alone, since rows whose label is unusual for their cells are always hard."""
    table = columns.of_study(context)
    positions, errors = table.targets[selection], np.sqrt(context.predictions(context.model_inputs.targets).losses)
    found = search.best_rules(table.in_targets, positions, errors[selection], count, least_merit=-1)
    if len(context.raw_rows.classes) > 2:
        found += search.best_rules([table.label], positions, errors[selection], count, least_merit=-1, length=1)
    kept: list[Candidate] = []
    for one in sorted(found, key=lambda one: -one.merit):
        rows = one.rule.mask(np.r_[table.train, table.targets])
        if not any(search.overlap(rows, other.rows) for other in kept):
            kept.append(Candidate(str(one.rule), rows, one.merit))
    return kept[:count]


@dataclass(frozen=True, eq=False)
class _Test:
    """Whether the metric is worse in a slice than elsewhere, on the targets that did not choose it."""

    context: StudyContext
    metric: Metric
    evaluation: Array
    level: float

    def line(self, candidate: Candidate) -> dict[str, Any] | None:
        """A line of the table, or None if the metric has no value in the slice. The mask covers both kinds of rows."""
        data = self.context.model_inputs
        in_train, in_targets = np.split(candidate.rows, [len(data.train)])
        inside, outside = (self.evaluation[in_targets[self.evaluation] == side] for side in (True, False))
        targets, predictions = data.targets, self.context.predictions(data.targets)
        gap = Sliced(self.metric, inside, against=outside)
        if len(inside) < 2 or not gap.applies_to(targets, predictions):
            return None
        value, margin = intervals.of_figure(Sliced(self.metric, inside), targets, predictions, self.level)
        difference, gap_margin = intervals.of_figure(gap, targets, predictions, self.level)
        is_confirmed = -sign(self.metric) * difference > gap_margin
        too_few = _has_too_few(in_train, in_targets)
        scale = measures.scale_of(self.context, self.metric)
        there, elsewhere = scale.figures(value, value - difference)
        finding = (
            f"On the {in_targets.sum():,} test rows with {candidate.rule}, the {scale.title} is "
            f"{there}, against {elsewhere} on the others."
        )
        reason = self._reason(in_train, in_targets, too_few=too_few) if is_confirmed else "That could be chance."
        return {
            "rule": candidate.rule,
            "rows": targets.ids[in_targets].tolist(),
            "size": in_targets.sum(),
            "value": value,
            "low": value - margin,
            "high": value + margin,
            "others": value - difference,
            "confirmed": is_confirmed,
            "training_rows": in_train.sum(),
            "too_few": too_few,
            "summary": f"{finding} {reason}",
        }

    def _reason(self, in_train: Array, in_targets: Array, *, too_few: bool) -> str:
        if too_few:
            return (
                f"There are too few training rows there: {in_train.sum():,}, which is {in_train.mean():.1%} of them "
                f"against {in_targets.mean():.1%} of the test rows. Collect more."
            )
        data = self.context.model_inputs
        train_losses, test_losses = (self.context.predictions(rows).losses for rows in (data.train, data.targets))
        is_as_high = train_losses[in_train].mean() > _AS_HARD * test_losses[in_targets].mean()
        if is_as_high or _ratio(train_losses, in_train) > _AS_HARD * _ratio(test_losses, in_targets):
            return "The training rows there are hard as well, so they may be noisy or lack a feature."
        return "The model does far better on the training rows there, so it has overfitted them or they differ."


def _has_too_few(in_train: Array, in_targets: Array) -> bool:
    """Few by any measure, or under half of what the targets' share would give."""
    chance = stats.hypergeom.cdf(
        in_train.sum(), len(in_train) + len(in_targets), in_train.sum() + in_targets.sum(), len(in_train)
    )
    return bool(in_train.sum() < _FEW_ROWS or (in_train.mean() < in_targets.mean() / 2 and chance < _BY_CHANCE))


def _ratio(losses: Array, inside: Array) -> float:
    return 1.0 if inside.all() else float(losses[inside].mean() / max(losses[~inside].mean(), 1e-12))


DIAGNOSIS = Diagnosis("slices", "Weak slices", "weak slices", find)
