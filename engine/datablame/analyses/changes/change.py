"""A change to the training rows: some are dropped, and some get another label."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from datablame.context.row_ids import positions_of
from datablame.context.study_context import StudyContext
from datablame.data.rows import Dataset, Rows
from datablame.errors import OptionError, listing
from datablame.numerics.arrays import Array
from datablame.store.decisions import Decision

Drop = Iterable[Hashable] | None
Relabel: TypeAlias = Mapping[Hashable, Any] | pd.Series | None


@dataclass(frozen=True, eq=False)
class Change:
    kept: Array
    """A mask of the rows that stay."""
    labels: Array
    """Of all the rows, changed or not."""

    @classmethod
    def none(cls, rows: Rows) -> "Change":
        return cls(np.ones(len(rows), bool), rows.labels)

    def touched(self, rows: Rows) -> Array:
        """A mask of the rows that are dropped or relabelled."""
        return np.asarray(~self.kept | (self.labels != rows.labels))

    def in_training(self, data: Dataset) -> "Change":
        """From a change of all the labelled rows, that of the training rows alone."""
        return Change(self.kept[data.train_positions], self.labels[data.train_positions])

    def can_train(self, data: Dataset) -> bool:
        """Whether this change of all the labelled rows leaves enough training rows and classes to fit a model."""
        in_training = self.in_training(data)
        return data.target_type.can_fit(in_training.labels[in_training.kept])

    def applied(self, rows: Rows) -> Rows:
        left = replace(rows, labels=self.labels).take(np.flatnonzero(self.kept))
        if not left.target_type.can_fit(left.labels):
            raise OptionError("Too few rows or classes would be left to train on; keep more rows.")
        return left


def from_arguments(context: StudyContext, drop: Drop, relabel: Relabel) -> Change:
    """A change of all the labelled rows. With neither argument, the one that the study's review decisions make."""
    rows = context.raw_rows.labelled
    if drop is None and relabel is None:
        return from_decisions(context, context.definition.decisions)
    if relabel is not None and not isinstance(relabel, Mapping | pd.Series):
        raise OptionError("relabel maps row ids to their new labels, such as {3: 'cat'}.")
    new_labels: dict[Hashable, Any] = {} if relabel is None else dict(relabel.items())
    kept, labels = np.ones(len(rows), bool), rows.labels.copy()
    kept[positions_of([] if drop is None else drop, rows, "training rows")] = False
    relabelled = positions_of(list(new_labels), rows, "training rows")
    also_dropped = relabelled[~kept[relabelled]]
    if len(also_dropped):
        raise OptionError(f"Row {listing(rows.ids[also_dropped], 3)} is both dropped and relabelled; choose one.")
    labels[relabelled] = rows.target_type.encode(list(new_labels.values()))
    return Change(kept, labels)


def from_decisions(context: StudyContext, decisions: Sequence[Decision]) -> Change:
    return from_arguments(context, **as_arguments(decisions_table(context.raw_rows, decisions)))


def decisions_table(data: Dataset, decisions: Sequence[Decision]) -> pd.DataFrame:
    """Review decisions by row id, the oldest first."""
    positions = pd.Index(data.labelled.origins).get_indexer([decision.position for decision in decisions])
    known = [decision for decision, position in zip(decisions, positions, strict=True) if position >= 0]
    positions = positions[positions >= 0]
    columns = {
        "action": [decision.action for decision in known],
        "label": data.labelled.table[data.label].iloc[positions].tolist(),
        "new_label": [decision.label for decision in known],
        "made": [decision.made for decision in known],
    }
    return pd.DataFrame(columns, data.labelled.ids[positions], dtype=object)


def as_arguments(decisions: pd.DataFrame) -> dict[str, Any]:
    """A `decisions_table` as `drop` and `relabel`."""
    action = decisions["action"]
    return {
        "drop": decisions.index[action == "drop"].tolist(),
        "relabel": decisions["new_label"][action == "relabel"].to_dict(),
    }


def log_table(data: Dataset, change: Change) -> pd.DataFrame:
    """By the id of each changed row: `action`, `label` and `new_label`."""
    positions = np.flatnonzero(change.touched(data.labelled))
    stays, new_labels = change.kept[positions], data.target_type.as_cells(change.labels[positions])
    columns = {
        "action": np.where(stays, "relabel", "drop"),
        "label": data.labelled.table[data.label].iloc[positions].tolist(),
        "new_label": [label if kept else None for label, kept in zip(new_labels, stays, strict=True)],
    }
    return pd.DataFrame(columns, data.labelled.ids[positions], dtype=object)
