"""What does a group of rows do, and which source is hurting us?"""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from datablame.analyses.changes import linear_estimate, refits
from datablame.analyses.changes.change import Change
from datablame.context.row_ids import Ids, positions_of, target_positions
from datablame.context.study_context import StudyContext
from datablame.data.column_groups import groups_of
from datablame.data.column_roles import find_column
from datablame.data.rows import Dataset, Rows
from datablame.errors import ModelError, OptionError, choices
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array
from datablame.progress import in_stages
from datablame.results import best_effects

MOST_REFITTED = 30
"""Of more groups than this, only the largest effects get a Newton step and a refit."""
_NEARLY_ALL = 0.9


def group_influence(
    context: StudyContext, rows: Ids = None, *, by: Hashable | None = None, targets: Ids = None, retrain: bool = True
) -> pd.DataFrame:
    """By group, the most harmful first: its `rows`, and the change in loss as `additive`, `newton` and `retrained`.

    `attrs["loss"]` is the loss with every row. `attrs["whole_classes"]` names the class of each group that holds nearly
    all of one. Such a group comes last, since dropping it changes the task and does not mend the data.
    """
    data = context.model_inputs
    codes, names = _groups(context.raw_rows.train, rows, by)
    positions = context.selection_targets if targets is None else target_positions(targets, data.targets)
    context.ranked_targets.record(positions)
    retrain = retrain and context.model.has(REFIT)

    head, chosen = context.linear_proxy.head, context.linear_proxy.targets.take(positions)
    row_scores = head.first_order(head.objective.residuals(head.optimum.theta), chosen, chosen.shares)[0]
    is_grouped = codes >= 0
    additive = np.bincount(codes[is_grouped], row_scores[is_grouped], len(names))
    sizes = np.bincount(codes[is_grouped], minlength=len(names))
    table = pd.DataFrame({"rows": sizes, "additive": additive, "newton": np.nan, "retrained": np.nan}, names.rename(by))

    largest = np.argsort(-np.abs(additive), kind="stable")[:MOST_REFITTED].tolist()
    seconds = head.solving_seconds() / 4
    if retrain:
        seconds += context.model.get(REFIT).seconds()
    effects = in_stages(
        lambda code: _effect_of_dropping(context, codes == code, positions, retrain=retrain),
        largest,
        "Dropping each group",
        seconds,
    )
    table.iloc[largest, 2:] = list(effects)

    notes = context.linear_proxy.notes("The two estimates are")
    if targets is None and data.has_test:
        notes.append(f"Measured on {len(positions):,} of the test rows, so that the others can judge a fix.")
    if table["newton"].iloc[largest].hasnans:
        notes.append("A group has no refit where too few rows or classes would be left without it.")
    if len(names) > MOST_REFITTED:
        notes.append(f"Only the {MOST_REFITTED} largest effects get a Newton step and a refit.")
    warnings = list(context.warnings)
    if retrain:
        warnings += refits.reproduction_warnings(context)
    whole_classes = {names[code]: name for code, name in _whole_classes(context.raw_rows, codes).items()}
    table = table.iloc[np.lexsort((best_effects(table).to_numpy(), table.index.isin(whole_classes)))]
    loss = float(context.predictions(data.targets).losses[positions] @ chosen.shares)
    table.attrs.update(notes=notes, warnings=warnings, loss=loss, whole_classes=whole_classes)
    return table


def _whole_classes(data: Dataset, codes: Array) -> dict[int, Hashable]:
    """By the number of each group that holds nearly all the training rows of a class, that class."""
    if not len(data.classes):
        return {}
    shares = pd.Series(codes).groupby(data.train.labels).value_counts(normalize=True)
    names = data.classes.tolist()
    return {code: names[label] for label, code in shares.index[shares >= _NEARLY_ALL] if code >= 0}


def _groups(train: Rows, rows: Ids, by: Hashable | None) -> tuple[Array, pd.Index]:
    """Each training row's group as a number, or -1; and the groups' names."""
    if (rows is None) == (by is None):
        raise OptionError("Give either the rows of one group, or by= a column whose values are the groups.")
    if rows is not None:
        codes = np.full(len(train), -1)
        codes[positions_of(rows, train, "training rows")] = 0
        return codes, pd.Index(["rows"])
    column = find_column(by, train.table.columns)
    if column is None:
        raise OptionError(f"The training data has no column {by!r}; {choices(by, train.table.columns)}")
    codes, names = pd.factorize(groups_of(train.table[column]))
    return codes, names


def _effect_of_dropping(context: StudyContext, dropped: Array, targets: Array, *, retrain: bool) -> tuple[float, float]:
    """The change in the mean loss of the targets at these positions: by a Newton step, and by a refit."""
    train, shares = context.model_inputs.train, context.problem(targets).shares
    change = Change(~dropped, train.labels)
    try:
        change.applied(train)
        estimated = float(linear_estimate.loss_changes(context, change)[targets] @ shares)
        if not retrain:
            return estimated, np.nan
        changes = refits.refitted(context, change).losses - refits.unchanged(context).losses
    except (OptionError, ModelError):  # Too few rows or classes are left.
        return np.nan, np.nan
    return estimated, float(changes.mean(axis=0)[targets] @ shares)
