"""What a repair hands over: its steps as a table, the repaired data, and a log of every old and new value."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from datablame.analyses.changes import column_edits, export
from datablame.analyses.changes.change import as_phrase, log_table
from datablame.analyses.changes.export import corrected_definition
from datablame.analyses.changes.gain import Gain
from datablame.analyses.diagnoses.labels.review import Answers, history_of
from datablame.analyses.overview import report
from datablame.analyses.overview.repair.plan import Plan
from datablame.analyses.overview.repair.steps import DECISIONS, Step
from datablame.context.arguments import as_path
from datablame.context.definition import StudyDefinition
from datablame.context.study_context import StudyContext
from datablame.data import frames
from datablame.data.io.corrections import from_scratch
from datablame.data.io.corrections.edits import edited_source
from datablame.data.io.source import Source
from datablame.errors import OptionError, one_line
from datablame.remarks import Remark
from datablame.results import documented
from datablame.row_display import summary_html
from datablame.store.decisions import Decision
from datablame.wording import capitalised

if TYPE_CHECKING:
    from datablame.plots.style import Figure

_LOG_COLUMNS = ["row", "action", "column", "old", "new", "step", "set_by"]


@dataclass(frozen=True, eq=False, repr=False)
class Repair:
    """The changes that earned their place, and the data that they leave, from `Study.repair`."""

    _context: StudyContext
    _plan: Plan
    _as_study: Callable[[StudyDefinition], Any]

    @property
    def summary(self) -> str:
        """What was changed and what that gains, in a few sentences."""
        return self._plan.summary

    @property
    def gain(self) -> Gain | None:
        """The `Gain` of the whole repair, on rows that had no part in choosing it. None if there are no such rows."""
        return self._plan.gain

    @property
    def steps(self) -> pd.DataFrame:
        """A DataFrame by the name of each step that was considered, in order.

        It has the `action`, the `state` ("taken", "offered", "left out" or "switched off"), the ids of its `rows`, its
        `columns`, its `reason`, the `question` that makes it an offer, and its `gain` beyond the steps before it,
        between `low` and `high`, with the `verdict`. As in a `Gain`, a squared error stays squared here.
        """
        return steps_table(self._context, self._plan)

    @property
    def baselines(self) -> pd.DataFrame:
        """A DataFrame of simpler means: the metric `after`, the `gain` between `low` and `high`, and the `accuracy`."""
        return self._plan.baselines.copy()

    @property
    def notes(self) -> list[str]:
        """A list of sentences on how the repair was judged, and on what a review would add."""
        return [note for note in (*self._plan.notes, self._plan.outlook) if note]

    @property
    def warnings(self) -> list[str]:
        """A list of reasons to doubt the result, and of other metrics that got worse."""
        return list(dict.fromkeys([*self._context.warnings, *self._plan.warnings]))

    @property
    def data(self) -> Any:
        """The repaired training table as a DataFrame by row id, or the pair (X, y) if it came as arrays."""
        definition = self._context.definition
        source = edited_source(definition.train, export.edits(self._context, self._plan.change, self._plan.columns))
        if source.array is not None:
            return source.array, source.frame[self._context.raw_rows.label].to_numpy(copy=True)
        return _by_id(self._context, source.native.typed(source.frame)).copy()

    @property
    def log(self) -> pd.DataFrame:
        """A DataFrame with a line for each changed cell, dropped row and dropped column.

        It has the `row`, `action`, `column`, `old` and `new` value, the `step`, and `set_by`: "user" for a decision,
        "model" for a label that was inferred and that nobody has checked, and "repair" for the rest.
        """
        return log(self._context, self._plan)

    @property
    def study(self) -> Any:
        """A new `Study` of the repaired data, with the same targets and settings, whose model is fitted again.

        If nothing was changed, it has the model as it was.
        """
        return self._as_study(repaired_definition(self._context, self._plan))

    @property
    def code(self) -> str:
        """The Python that repeats this repair, with the same switches, for a `study` of a later file."""
        return code(self._plan)

    def apply(self, rows: Any) -> Any:
        """Make the repair's changes to columns in other rows, such as those to test on or to predict.

        Args:
            rows: A DataFrame of pandas or Polars, or an array of features.

        Returns:
            A copy with the same rows, less the dropped columns, and with the same values marked as missing.

        Raises:
            OptionError: `rows` is neither.
        """
        table, native = frames.with_native(rows)
        if isinstance(table, pd.DataFrame):
            table, native = frames.with_plain_types(table, native)
            return native.restored(edited_source(Source(table), self._plan.columns.of(Source(table))).frame.copy())
        if not hasattr(rows, "ndim") or rows.ndim < 2:
            raise OptionError(f"rows is a {type(rows).__name__}; give a DataFrame or an array of features.")
        source = Source(pd.DataFrame(index=range(rows.shape[0])), rows)
        return edited_source(source, self._plan.columns.of(source)).array

    def export(self, path: str | os.PathLike[str]) -> pd.DataFrame:
        """Write the repaired data in the format that it came in, and `log` beside it as NAME.changes.csv.

        Args:
            path: The file to write, with that format's suffix. A DataFrame goes to .csv, .parquet or .xlsx, and
                arrays to .npz.

        Returns:
            The `log`. `attrs["file"]` is its path, and `attrs["notes"]` says what the data's file could not keep.

        Raises:
            OptionError: The suffix is wrong.
            StorageError: A file cannot be written.
        """
        return documented(*write(self, path), file=log_beside(as_path(path)))

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the findings, the label audit and this repair as one self-contained HTML file.

        Args:
            path: The file to write.

        Raises:
            StorageError: The file cannot be written.
        """
        export.write(as_path(path), html(self._context, self._plan).encode())

    def plot(self) -> "Figure":
        """Draw the metric step by step, beside what simpler means would reach.

        Returns:
            A Plotly figure.
        """
        from datablame.plots import changes  # Plotly is loaded only for those who plot.

        return changes.waterfall(self._plan)

    def __repr__(self) -> str:
        return one_line(self.summary)

    def _repr_html_(self) -> str:
        tables = {"Steps": self.steps.drop(columns=["rows", "columns"]), "Simpler means": self.baselines}
        return summary_html(self.summary, self.warnings, {name: x for name, x in tables.items() if len(x)}, self.notes)


def write(repair: Repair, path: str | os.PathLike[str]) -> tuple[pd.DataFrame, list[Remark]]:
    """Write the repaired data and its log. Returns that log, and what the data's file could not keep."""
    path, table = as_path(path), repair.log
    notes = export.export(repair._context, repair._plan.change, path, repair._plan.columns)
    export.write(log_beside(path), from_scratch.csv(table.map(lambda x: f"'{x}" if from_scratch.is_formula(x) else x)))
    return table, notes


def log_beside(path: Path) -> Path:
    return path.parent / f"{path.stem}.changes.csv"


def repaired_definition(context: StudyContext, plan: Plan) -> StudyDefinition:
    """The labels that a person gave or kept stay decided in it, so that the next repair cannot overrule them."""
    data = context.raw_rows
    answers, corrections = Answers.of(data, history_of(context)), plan.change.corrections(data)
    holds = (answers.is_answered | answers.is_confirmed) & (corrections.labels == answers.labels)
    origins = data.labelled.origins
    positions = origins[holds] - np.searchsorted(origins[~corrections.kept], origins[holds])
    confirmed = tuple(Decision(position, "keep", bulk=True) for position in positions.tolist())
    # With no step taken, a refit would give a network another seed's weights, for no gain.
    definition = corrected_definition(context, plan.change) if plan.taken else context.definition_so_far()
    return replace(definition, decisions=confirmed, skipped=())


def html(context: StudyContext, plan: Plan, title: str | None = None) -> str:
    steps = steps_table(context, plan).drop(columns=["rows", "columns"])
    sentences = [plan.summary, *([str(plan.gain)] if plan.gain and plan.taken else []), *plan.remarks]
    tables = [steps, plan.baselines, log(context, plan).set_index("row").fillna("")]
    return report.html(context, plan.change, title, measure=plan.measure, repair=(sentences, tables))


def steps_table(context: StudyContext, plan: Plan) -> pd.DataFrame:
    def line(step: Step) -> list[Any]:
        corrections, gain = step.change.corrections(context.raw_rows), step.gain
        columns = sorted({*corrections.dropped_columns, *corrections.missing}, key=str)
        rows = list(dict.fromkeys(row for row, action, *_ in _changes(context, plan, step) if action != "drop column"))
        figures = [np.nan, np.nan, np.nan, ""] if gain is None else [gain.size, gain.low, gain.high, gain.verdict]
        words = [str(step.proposal.reason), step.proposal.question]
        return [capitalised(as_phrase(step.change)), step.state, rows, columns, *words, *figures]

    names = ["action", "state", "rows", "columns", "reason", "question", "gain", "low", "high", "verdict"]
    return pd.DataFrame(map(line, plan.steps), pd.Index([step.name for step in plan.steps], name="step"), names)


def log(context: StudyContext, plan: Plan) -> pd.DataFrame:
    """A row or column that is dropped has that line alone."""
    lines = [
        (*line, step.name, "user" if step.name == DECISIONS else "model" if line[1] == "relabel" else "repair")
        for step in plan.taken
        for line in _changes(context, plan, step)
    ]
    table = pd.DataFrame(lines, columns=_LOG_COLUMNS, dtype=object)
    is_drop = table["action"] == "drop"
    is_moot = table["row"].isin(table["row"][is_drop]) & ~is_drop
    is_moot |= table["column"].isin(plan.columns.dropped) & (table["action"] != "drop column")
    return table[~is_moot].drop_duplicates(["row", "action", "column"], keep="last").reset_index(drop=True)


def code(plan: Plan) -> str:
    switches = {
        "measure": plan.measure if isinstance(plan.measure, str) else None,
        "skip": [step.name for step in plan.steps if step.state == "switched off"],
        "take": [step.name for step in plan.taken if step.is_forced],
    }
    arguments = ", ".join(f"{name}={names!r}" for name, names in switches.items() if names)
    lines = [f"repair = study.repair({arguments})", "print(repair.summary)", "train = repair.data"]
    if plan.columns.dropped or plan.columns.missing:
        lines.append("rows = repair.apply(rows)  # Whatever you test on or predict needs the same columns.")
    return "\n".join(lines)


def _changes(context: StudyContext, plan: Plan, step: Step) -> list[tuple[Any, str, Any, Any, Any]]:
    """A step's row id, action, column, old and new value for each thing that it changes."""
    data, source = context.raw_rows, context.definition.train
    lines: list[tuple[Any, str, Any, Any, Any]] = [
        (row, action, data.label, old, new) for row, action, old, new in log_table(data, step.change).itertuples()
    ]
    edits, ids = step.change.corrections(data).column_edits.of(source), _by_id(context, source.frame).index
    for column, cells in edits.cells.items():
        new, old = (plan.columns.usual or {}).get(column), column_edits.cells_of(source, column).iloc[list(cells)]
        lines += [(row, "mark missing", column, x, new) for row, x in zip(ids[list(cells)], old, strict=True)]
    return lines + [(None, "drop column", column, None, None) for column in sorted(edits.drop_columns, key=str)]


def _by_id(context: StudyContext, frame: pd.DataFrame) -> pd.DataFrame:
    """An id column stays a column too, so the index goes without its name."""
    name = context.definition.roles.id
    return frame if name is None or name not in frame else frame.set_axis(pd.Index(frame[name]).rename(None))
