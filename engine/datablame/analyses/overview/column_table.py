"""Each column at a glance: what the metric loses without it, how far it drifts, and its odd values."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from datablame.analyses.changes.judge import LEAST_ROWS
from datablame.analyses.columns import cells as column_cells
from datablame.analyses.columns import reliance
from datablame.analyses.columns.cells import Cells, Column
from datablame.analyses.diagnoses.values.finding import oddities_of
from datablame.analyses.diagnoses.values.oddity import Oddity
from datablame.context import measures
from datablame.context.measures import Measure
from datablame.context.study_context import StudyContext
from datablame.errors import ModelError, OptionError, UnavailableError, listing
from datablame.metrics.protocol import sign
from datablame.metrics.slices import Sliced
from datablame.models.capabilities import REFIT
from datablame.progress import in_stages
from datablame.remarks import Remark
from datablame.wording import Scale

_MOST_REFITS = 10
"""Each is a fit that the user waits for. Shuffling speaks for the columns that matter less."""
_BY_CHANCE, _LEAST_DRIFT = 0.01, 0.1
"""For all the columns together. With many rows, a smaller distance is clear and no news."""


@dataclass(frozen=True, eq=False)
class ColumnTable:
    table: pd.DataFrame
    """As `Study.columns` documents it."""
    summary: str
    scale: Scale
    value: float
    """The metric with every column."""
    remarks: tuple[Remark, ...]

    def worsened(self, losses: Any) -> Any:
        """The metric once it has lost so much."""
        return self.value + (losses if self.scale.rises_with_harm else -losses)


def column_table(context: StudyContext, measure: Measure = None, *, retrain: bool = True) -> ColumnTable:
    cells, (metric, remarks) = column_cells.of_study(context), _metric(context, measure)
    oddities: dict[Hashable, list[Oddity]] = {}
    for oddity in oddities_of(cells):
        oddities.setdefault(oddity.column, []).append(oddity)
    lines = [_line(context, cells, column, oddities.get(name, [])) for name, column in cells.by_name.items()]
    table = pd.DataFrame(lines, pd.Index(list(cells.by_name), dtype=object, name="column", tupleize_cols=False))
    remarks += [*measures.notes(context, metric), *_add_losses(context, metric, table, retrain=retrain)]
    if not table["drifts"].iloc[-1] and cells.label.name not in oddities:
        table = table.iloc[:-1]
    table = table.sort_values(["without", "shuffled"], ascending=False, kind="stable")
    scale, value = measures.scale_of(context, metric), measures.value(context, metric)
    return ColumnTable(table, _summary(table, scale, value, sign(metric)), scale, value, tuple(remarks))


def _metric(context: StudyContext, measure: Measure) -> tuple[Sliced, list[Remark]]:
    """On the selection targets, since these figures are what a user picks a column to drop by."""
    whole = measures.judging_metric(context, measure)
    half = Sliced(whole.metric, context.selection_targets)
    if not context.raw_rows.has_test:
        return whole, [Remark.note("judge", "With no test rows, the losses are those of the training rows.")]
    if len(half.positions) < LEAST_ROWS or not measures.has_value(context, half):
        context.ranked_targets.record(whole.positions)
        return whole, []
    words = f"Measured on {len(half.positions):,} of the test rows, so that the others can judge dropping a column."
    return half, [Remark.note("judge", words)]


def _line(context: StudyContext, cells: Cells, column: Column, oddities: list[Oddity]) -> dict[str, Any]:
    distance, chance = column.drift(cells.train, cells.targets[: None if context.raw_rows.has_test else 0])
    odd_cells = np.unique([cell for one in oddities for cell in one.cells[one.cells < cells.labelled_count]])
    return {
        "kind": "label" if column is cells.label else column.kind,
        "without": np.nan,
        "shuffled": np.nan,
        "drift": distance,
        "drifts": chance < _BY_CHANCE / len(cells.by_name) and distance > _LEAST_DRIFT,
        "gaps": float(column.values.iloc[cells.train].isna().mean()),
        "odd": "; ".join(one.phrase for one in oddities),
        "odd_values": [value for one in oddities for value in one.values],
        "codes": [value for one in oddities if one.is_no_value for value in one.values],
        "odd_rows": context.raw_rows.labelled.ids[odd_cells.astype(int)].tolist(),
    }


def _add_losses(context: StudyContext, metric: Sliced, table: pd.DataFrame, *, retrain: bool) -> list[Remark]:
    """Fill in `shuffled` and, for the columns that lose most by that, `without`. Returns what is left out, and why."""

    def without(name: Hashable) -> float:
        with suppress(ModelError, OptionError):  # It is the only feature, or the model cannot do without it.
            return reliance.loss_without(context, metric, name)
        return np.nan

    try:
        shuffled = reliance.losses(context, metric)
    except UnavailableError as reason:
        return [Remark.note("judge", *reason.parts)]
    table["shuffled"] = shuffled
    if not retrain:
        return []
    if (why_not := context.model.why_not(REFIT)) is not None:
        return [Remark.note("fit", f"The model was not fitted without any column, because {why_not}.")]
    names = shuffled.dropna().nlargest(_MOST_REFITS).index
    table["without"] = pd.Series(list(in_stages(without, names.tolist(), "Fitting without each column")), names, float)
    fact = f"The model was fitted again without each of the {len(names)} columns that lose most when shuffled."
    return [Remark.note("fit", fact)] if len(names) < len(shuffled) else []


def _summary(table: pd.DataFrame, scale: Scale, value: float, direction: int) -> str:
    sentences = []
    how, words = ("without", "without it") if table["without"].notna().any() else ("shuffled", "with it shuffled")
    if (table[how] > 0).any():
        movement = scale.movement(value, value - direction * table[how].max())
        sentences.append(f"{listing([table[how].idxmax()])} matters most: {words}, the {scale.title} {movement}.")
    if len(odd := table.index[table["odd"] != ""]):
        sentences.append(f"{listing(odd, 3)} {'has' if len(odd) == 1 else 'have'} odd values.")
    if len(drifting := table[table["drifts"]].sort_values("drift", ascending=False).index):
        verb = "differs" if len(drifting) == 1 else "differ"
        sentences.append(f"{listing(drifting, 3)} {verb} between training and test.")
    return " ".join(sentences) or "No column has odd values or drifts, and the model needs none of them by itself."
