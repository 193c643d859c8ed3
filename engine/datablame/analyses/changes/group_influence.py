"""What does a group of rows do, and which source is hurting us?"""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from datablame.analyses.changes import what_if
from datablame.analyses.changes.change import Change
from datablame.context.row_ids import Ids, positions_of, target_positions
from datablame.context.study_context import StudyContext
from datablame.data.roles import find_column
from datablame.data.text_cells import is_text, one_spelling
from datablame.errors import ModelError, OptionError, choices
from datablame.models.capabilities import REFIT
from datablame.progress import in_stages

MOST_REFITTED = 30
"""Of more groups than this, only the largest effects get a Newton step and a refit."""
_MOST_NUMBERS = 50


def groups_of(column: pd.Series) -> pd.Series:
    """Each row's group, as text. Many different numbers or dates are cut into tenths."""
    if column.dtype.kind in "fM" and column.nunique() > _MOST_NUMBERS:
        column = pd.qcut(column, 10, duplicates="drop")
    column = one_spelling(column)[0] if is_text(column) else column
    return column.astype("str").fillna("(missing)")


def best_effects(found: pd.DataFrame) -> pd.Series:
    """For each group of a `table`, the most exact of the figures that it has."""
    return found["retrained"].fillna(found["newton"]).fillna(found["additive"])


def table(context: StudyContext, rows: Ids, by: Hashable | None, targets: Ids, retrain: bool) -> pd.DataFrame:
    train, data = context.raw_rows.train, context.model_inputs
    if (rows is None) == (by is None):
        raise OptionError("Give either the rows of one group, or by= a column whose values are the groups.")
    if rows is not None:
        codes, names = np.full(len(train), -1), pd.Index(["rows"])
        codes[positions_of(rows, train, "training rows")] = 0
    elif (column := find_column(by, train.table.columns)) is not None:
        codes, names = pd.factorize(groups_of(train.table[column]))
    else:
        raise OptionError(f"The training data has no column {by!r}; {choices(by, train.table.columns)}")
    positions = context.selection_targets if targets is None else target_positions(targets, data.targets)
    context.ranked_targets.record(positions)
    head, judged, shares = (
        context.linear_proxy.head,
        context.linear_proxy.targets.take(positions),
        context.problem(positions).shares,
    )
    each = head.first_order(head.objective.residuals(head.optimum.theta), judged, shares)[0]
    sizes, additive = (np.bincount(codes + 1, weights, len(names) + 1)[1:] for weights in (None, each))
    retrain = retrain and context.model.has(REFIT)

    def dropped(code: int) -> tuple[float, float]:
        change = Change(codes != code, train.labels)
        try:
            change.applied(train)
            step = float(what_if.estimate(context, change)[positions] @ shares)
            if not retrain:
                return step, np.nan
            old, new = (what_if.refitted(context, one)["losses"] for one in (Change.none(train), change))
        except (OptionError, ModelError):  # Too few rows or classes are left.
            return np.nan, np.nan
        return step, float((new - old).mean(axis=0)[positions] @ shares)

    largest = np.argsort(-np.abs(additive), kind="stable")[:MOST_REFITTED].tolist()
    seconds = head.solving_seconds() / 4 + (context.model.get(REFIT).seconds() if retrain else 0)
    found = pd.DataFrame({"rows": sizes, "additive": additive, "newton": np.nan, "retrained": np.nan}, names.rename(by))
    found.iloc[largest, 2:] = list(in_stages(dropped, largest, "Dropping each group", seconds))
    found = found.iloc[np.argsort(best_effects(found).to_numpy(), kind="stable")]
    notes = context.linear_proxy.notes("The two estimates are")
    notes += [f"Measured on {len(positions):,} of the test rows, so that the others can judge a fix."] * (
        targets is None and data.has_test
    )
    if found["newton"].isna().sum() > len(names) - len(largest):
        notes.append("A group has no refit where too few rows or classes would be left without it.")
    if len(names) > MOST_REFITTED:
        notes.append(f"Only the {MOST_REFITTED} largest effects get a Newton step and a refit.")
    warnings = context.warnings + (what_if.reproduction(context) if retrain else [])
    found.attrs.update(notes=notes, warnings=warnings)
    return found
