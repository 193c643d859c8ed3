"""What changed between two versions of the training data, and which changes made the model worse?"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from datablame import results
from datablame.analyses.changes import judge, refits
from datablame.analyses.changes.gain import Gain
from datablame.analyses.changes.judge import Fold
from datablame.analyses.diagnoses.causes import causes, confirmation, traces
from datablame.analyses.diagnoses.causes.causes import Causes
from datablame.analyses.diagnoses.causes.confirmation import GroupTrial
from datablame.analyses.diagnoses.rules import candidates, columns, search
from datablame.analyses.diagnoses.rules.candidates import Candidate, Halves
from datablame.analyses.versions import old_version, versions
from datablame.analyses.versions.row_matching import KINDS
from datablame.analyses.versions.versions import Versions
from datablame.context import measures
from datablame.context.measures import Measure
from datablame.context.study_context import StudyContext
from datablame.errors import ModelError, OptionError, UnavailableError, listing, one_line
from datablame.metrics.slices import Sliced
from datablame.numerics.arrays import Array
from datablame.progress import in_stages, track
from datablame.remarks import Remark
from datablame.row_display import edit_in_words, summary_html

if TYPE_CHECKING:
    from datablame.plots.style import Figure

_MOST_RULES = 6
"""With the four kinds of change, this fills the ten that are tried by retraining."""
_LEAST_PART = 0.25
"""A rule is tried for each kind of change that makes up this much of its changed rows."""
_MOST_CELLS = 3
"""Of one row's edit in words, which has to fit on a line."""
_NOUNS = {"added": "added rows", "removed": "removals", "relabelled": "new labels", "edited": "edits"}
_BEFORE_A_RULE = {"added": "with", "removed": "of rows with", "relabelled": "of rows with", "edited": "to rows with"}


@dataclass(frozen=True, repr=False, eq=False)
class Diff:
    """How the training data differs from an older version, and what that does to the model, from `Study.diff`.

    Attributes:
        summary: The finding, in a few sentences.
        rows: A DataFrame by the id of each changed row: the `change` ("added", "removed", "relabelled" or "edited"), a
            `score` that is positive if the change helps, the `old_id`, the `edit` in words ("age: 34 → 340"), and a
            harmful change's `rank` from 1, as in `worst`. A removed row goes by its old id, with "(old)" after it if
            another change has that id now.
        kinds: A DataFrame by kind of change: its number of `rows`, and as `retrained` how much worse the metric is with
            that kind undone. `low` and `high` bound that, and `share` is its share of the whole change in the metric,
            if that change is clear.
        gain: A `Gain`, with the metric `before` (on the old rows) and `after` (on the new).
        notes: What was chosen or assumed for you, as sentences.
        warnings: Reasons to doubt the result, as sentences.
    """

    summary: str
    rows: pd.DataFrame
    kinds: pd.DataFrame
    gain: Gain
    notes: list[Remark]
    warnings: list[Remark]
    _causes: Causes
    _cells: Mapping[Hashable, pd.DataFrame]
    _shown: results.RowLookup
    """From positions in `rows` to those rows' cells."""

    @property
    def causes(self) -> pd.DataFrame:
        """A DataFrame as from `Study.causes`, among the changed rows. Each is retrained with its changes undone."""
        summary, metric = self._causes.summary, self.gain.scale.title
        return results.documented(self._causes.to_frame(), self.warnings, summary=summary, metric=metric)

    @property
    def cells(self) -> pd.DataFrame:
        """A DataFrame by row id, with a line for each changed cell or label: `column`, `old` and `new`."""
        parts = [cells.astype(object).assign(column=[name] * len(cells)) for name, cells in self._cells.items()]
        table = pd.concat(parts).sort_index(kind="stable") if parts else pd.DataFrame(index=np.arange(0))
        return table.reindex(columns=["column", "old", "new"]).set_axis(self.rows.index[table.index])

    def worst(self, k: int = 10) -> pd.DataFrame:
        """List the most harmful changes.

        Those that retraining blames come first: the rows of each confirmed cause, and then those of each kind of change
        that clearly does harm. Within each, and among the others that have a negative score, the lowest score leads.

        Args:
            k: The most changes to list.

        Returns:
            A DataFrame by row id, the worst first, with the `change`, its `score`, the `edit`, and the row's columns.

        Raises:
            OptionError: `k` is negative.
        """
        return self.with_cells(results.highest_positive(1 / self.rows["rank"].to_numpy(), k) if len(self.rows) else [])

    def with_cells(self, positions: Array | list[int]) -> pd.DataFrame:
        """Show some changes with their rows' cells: as they are now, or as they were if the row was removed.

        Args:
            positions: Positions in `rows`, counted from 0.

        Returns:
            A DataFrame like that of `worst`.
        """
        lines = self.rows.iloc[positions]
        table = results.beside(lines[["change", "score", "edit"]], self._shown(np.asarray(positions, np.intp)))
        return table.set_axis(lines.index)

    def to_frame(self) -> pd.DataFrame:
        """List every change.

        Returns:
            A copy of `rows`.
        """
        return self.rows.copy()

    def plot(self) -> "Figure":
        """Draw the effect of each kind of change, with its interval.

        Returns:
            A Plotly figure.
        """
        from datablame.plots import findings  # Plotly is loaded only for those who plot.

        return findings.harm_bars(self.kinds[self.kinds["rows"] > 0], self.gain.scale, self.gain.after)

    def __repr__(self) -> str:
        return one_line(self.summary)

    def _repr_html_(self) -> str:
        tables = {"By kind": self.kinds, "Causes": self.causes.drop(columns="rows"), "The worst changes": self.worst()}
        return summary_html(self.summary, self.warnings, tables, self.notes)


def diff(new: StudyContext, old: Any, *, k: int = 5, measure: Measure = None, sheet: str | None = None) -> Diff:
    """`old` is training data, or a study's definition."""
    versions.check_comparable(new)
    candidates.check_count(k)
    old = old_version.read(new.definition, old, sheet)
    both = versions.join(old, new)
    context, metric = both.context, measures.judging_metric(both.context, measure)
    notes = [both.matching.note, "Both versions were fitted with the new study's model, and judged on its targets."]
    try:
        halves, can_confirm = causes.halves_for(context, metric), True
    except UnavailableError as reason:
        halves, can_confirm = Halves(metric.positions, metric.positions), False
        notes.append(f"No causes were looked for. {reason}")
    # Held-out targets are halved anew here, so any of them may have been seen.
    new.ranked_targets.record(np.arange(len(new.raw_rows.targets)) if new.raw_rows.holds_out else halves.selection)

    is_changed = both.rows_of(np.ones(len(both.changes), bool))
    now, then = both.undo(is_changed & False), both.undo(is_changed)
    trial = GroupTrial(context, halves, metric, both.undo, lambda: np.zeros(len(is_changed)), baseline=now)
    gain = judge.cross_fitted(context, [Fold(now, metric.positions)], metric, before=then, has_control=False)

    scores = _scores(both, trial)
    key = ("diff", both.is_new, both.old, both.new, metric.name)
    found = candidates.remembered(context, key, lambda: _candidates(both, trial, scores)) if can_confirm else []
    rules = causes.described(
        trial, confirmation.finalists(trial, found, k), lambda rows: both.changes.index[both.changes_of(rows)].tolist()
    )
    kinds = _kinds(both, trial, gain)
    if held_out := int(np.isnan(scores).sum()):
        notes.append(f"{held_out:,} of the changed rows are held out or copy a test row, and have no score.")
    warnings = [*new.warnings, *refits.reproduction_warnings(new), *(one for one in gain.remarks if one.kind == "fit")]
    if new.targets_share_faults:
        text = "With no test set, the judges are held-out rows that are the same in both versions."
        warnings.append(Remark.warning("judge", text))
    summary = _summary(kinds, gain, rules, [name for name in both.matching.cells if name != new.raw_rows.label])
    if old.train.original is not None and (sheet := old.train.original.reading.sheet) is not None:
        notes.append(f"The old version is the sheet {sheet!r} of {old.train.file}.")
        if both.changes.empty:
            summary += f" {notes[-1]}"
    if both.lost_features:
        loss = f"The new version lacks the feature {listing(both.lost_features)}, and what that costs is not measured."
        summary = f"{summary} {loss}"
        warnings.append(Remark.warning("column", loss))
    rows = both.changes.assign(score=scores)[["change", "score", "old_id"]]
    return Diff(
        summary=summary,
        rows=rows.assign(edit=_edits(both.matching.cells, len(rows)), rank=_ranks(rows, kinds, rules)),
        kinds=kinds,
        gain=gain,
        notes=[*(Remark.note("judge", note) for note in notes), *(rules.remarks if rules.listed else ())],
        warnings=warnings,
        _causes=replace(rules, value=gain.after),
        _cells=both.matching.cells,
        _shown=both.lookup(),
    )


def _scores(both: Versions, trial: GroupTrial) -> Array:
    """The influence of each row's new form less that of its old one, on a model that has seen both."""
    if both.changes.empty:
        return np.empty(0)
    measure = traces.differentiable(both.context, Sliced(trial.metric.metric, trial.halves.selection))
    harm = np.append(traces.harm_scores(both.context, trial.halves.selection, measure), 0)
    return np.where((both.old < 0) & (both.new < 0), np.nan, harm[both.old] - harm[both.new])


def _candidates(both: Versions, trial: GroupTrial, scores: Array) -> list[Candidate]:
    """Rules for faulty rows, for harmful changes and for where each kind of change lies; and each kind as a whole."""
    is_fitted = ~np.isnan(scores)
    if not is_fitted.any():
        return []
    table, kinds = columns.of_study(both.context), both.changes["change"].to_numpy()
    places = np.where(both.new >= 0, both.new, both.old)
    one_form_each = np.union1d(np.flatnonzero(both.is_new), places[is_fitted])
    found = traces.find(both.context, table, Sliced(trial.metric.metric, trial.halves.selection))
    present = [kind for kind in KINDS if np.any(is_fitted & (kinds == kind))]
    signals = [-scores, *(kinds == kind for kind in present)]
    for values in track(signals, "Searching the changes for rules"):
        signal = np.zeros(len(table.train))
        signal[places[is_fitted]] = values[is_fitted]
        rules = search.best_rules(table.others, one_form_each, signal[one_form_each], count=2)
        found += [replace(traces.of_harm(rule, table), needs_targets=values is signals[0]) for rule in rules]

    by_kind = [part for one in sorted(found, key=lambda one: -one.merit) for part in _by_kind(one, both)]
    whole_kinds = [
        Candidate(f"change = {kind}", both.rows_of(kinds == kind), 0.0, traces.HARM, phrase=_NOUNS[kind])
        for kind in present
    ]
    return confirmation.shortlist(by_kind)[:_MOST_RULES] + whole_kinds


def _by_kind(candidate: Candidate, both: Versions) -> Iterator[Candidate]:
    """The rule, for the changed rows alone. It counts only if it holds a fair part of a kind's changes."""
    is_covered, kinds = both.changes_of(candidate.rows), both.changes["change"].to_numpy()
    for kind in KINDS:
        is_part = is_covered & (kinds == kind)
        if is_part.sum() >= max(_LEAST_PART * is_covered.sum(), 3):
            phrase = f"{_NOUNS[kind]} {_BEFORE_A_RULE[kind]} {candidate.rule}"
            merit = candidate.merit * is_part.sum() / is_covered.sum()
            yield replace(candidate, rows=both.rows_of(is_part), merit=merit, phrase=phrase, is_anomaly=False)


def _kinds(both: Versions, trial: GroupTrial, gain: Gain) -> pd.DataFrame:
    def line(kind: str) -> list[float]:
        is_kind = (both.changes["change"] == kind).to_numpy()
        if not is_kind.any():
            return [0, 0.0, 0.0, 0.0]
        try:
            folds = [Fold(both.undo(both.rows_of(is_kind)), trial.metric.positions)]
            undone = judge.cross_fitted(both.context, folds, trial.metric, before=trial.baseline, has_control=False)
        except (OptionError, ModelError):  # Too few rows or classes are left.
            return [is_kind.sum(), np.nan, np.nan, np.nan]
        return [is_kind.sum(), *(0.0 - figure for figure in (undone.size, undone.high, undone.low))]

    lines = list(in_stages(line, KINDS, "Undoing each kind of change"))
    table = pd.DataFrame(lines, pd.Index(KINDS, name="change"), ["rows", "retrained", "low", "high"])
    is_clear = gain.low > 0 or gain.high < 0
    whole = gain.size if is_clear else np.nan
    return table.astype({"rows": int}).assign(share=table["retrained"] / whole + 0.0)


def _ranks(rows: pd.DataFrame, kinds: pd.DataFrame, found: Causes) -> Array:
    """A score is an estimate for one row alone, and can miss what many do together, so retraining comes first."""
    harmful_kinds = kinds[kinds["high"] < 0].sort_values("retrained").index
    groups = [rows.index.isin(cause.rows) for cause in found.confirmed]
    groups += [(rows["change"] == kind).to_numpy() for kind in harmful_kinds] + [rows["score"].to_numpy() < 0]
    order = np.lexsort((rows["score"], np.select(groups, range(len(groups)), len(groups))))
    return np.where(np.any(groups, axis=0), np.argsort(order) + 1, np.nan)


def _edits(cells_by_column: Mapping[Hashable, pd.DataFrame], count: int) -> list[str]:
    """Each row's changed cells in words."""
    phrases: list[list[str]] = [[] for _ in range(count)]
    totals = np.zeros(count, int)
    for name, cells in cells_by_column.items():
        totals[cells.index] += 1
        for entry, old, new in cells[totals[cells.index] <= _MOST_CELLS].itertuples():
            phrases[entry].append(edit_in_words(name, old, new))
    for entry in np.flatnonzero(totals > _MOST_CELLS):
        phrases[entry].append(f"{totals[entry] - _MOST_CELLS:,} more")
    return ["; ".join(parts) for parts in phrases]


def _summary(kinds: pd.DataFrame, gain: Gain, found: Causes, edited_columns: Sequence[Hashable]) -> str:
    counts = [f"{count:,} {kind}" for kind, count in kinds["rows"].items() if count]
    if not counts:
        return "The two versions have the same training rows."
    if edited_columns:
        counts[-1] += f" in {listing(edited_columns, 3)}"
    verdict = "better" if gain.low > 0 else "worse" if gain.high < 0 else "not clearly better or worse"
    before, after = gain.scale.figures(gain.before, gain.after)
    outcome = f"The new version is {verdict}: the test {gain.scale.title} goes from {before} to {after}."
    if found.confirmed:
        return f"{outcome} {found.summary}"
    outcome += f" Rows: {', '.join(counts)}."
    if gain.high >= 0:
        return outcome
    suspect = f" The first suspect is {found.listed[0].rule}." if found.listed else ""
    return f"{outcome} No single cause was confirmed.{suspect}"
