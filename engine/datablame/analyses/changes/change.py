"""The kinds of change to the training data. Each applies itself to `Corrections`, which are judged and exported."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from datablame.analyses.changes import column_edits
from datablame.analyses.changes.column_edits import ColumnEdits
from datablame.context.row_ids import Ids, positions_of
from datablame.context.study_context import StudyContext
from datablame.data.column_roles import column_names
from datablame.data.rows import Dataset, Rows
from datablame.errors import OptionError, listing
from datablame.numerics.arrays import Array
from datablame.remarks import Remark
from datablame.store.decisions import Decision
from datablame.wording import capitalised, counted

NewLabels: TypeAlias = Mapping[Hashable, Any] | pd.Series | None
ColumnNames: TypeAlias = Hashable | Iterable[Hashable]
MissingCodes: TypeAlias = Mapping[Any, Any] | None


@dataclass(frozen=True, eq=False)
class Corrections:
    """What changes add up to, over the labelled rows. Equal corrections share their refits, however they were made."""

    kept: Array
    """A mask of the rows that stay."""
    labels: Array
    """Of all the rows, changed or not."""
    dropped_columns: frozenset[Hashable] = frozenset()
    missing: Mapping[Hashable, frozenset[Any]] = field(default_factory=dict)
    """By column, the values that stand for a gap."""
    weight_factors: Array | None = None
    """What each row's weight is multiplied by. They are judged, and no file holds them."""
    added_targets: Array | None = None
    """Positions of targets to train on as well. No file holds these either."""

    @property
    def changes_columns(self) -> bool:
        return bool(self.dropped_columns or self.missing)

    @property
    def column_edits(self) -> ColumnEdits:
        return ColumnEdits(self.dropped_columns, dict(self.missing))

    def touched(self, data: Dataset) -> Array:
        """A mask of the rows that are dropped or relabelled."""
        return np.asarray(~self.kept | (self.labels != data.labelled.labels))

    def in_training(self, data: Dataset) -> "Corrections":
        """The same, over the training rows alone."""
        rows = data.train_positions
        factors = None if self.weight_factors is None else self.weight_factors[rows]
        return replace(self, kept=self.kept[rows], labels=self.labels[rows], weight_factors=factors)

    def can_train(self, data: Dataset) -> bool:
        """Whether enough training rows and classes are left to fit a model."""
        in_training = self.in_training(data)
        return data.target_type.can_fit(in_training.labels[in_training.kept & (data.train.weights > 0)])

    def training_rows(self, data: Dataset) -> Rows:
        """Those that are left, with their new labels. Their cells are as they were."""
        if not self.can_train(data):
            raise OptionError("Too few rows or classes would be left to train on; keep more rows.")
        in_training = self.in_training(data)
        weights = data.train.weights * (1 if in_training.weight_factors is None else in_training.weight_factors)
        rows, kept = replace(data.train, labels=in_training.labels, weights=weights), np.flatnonzero(in_training.kept)
        if self.added_targets is None:
            return rows.take(kept)
        return replace(data, train=rows).both.take(np.r_[kept, len(rows) + self.added_targets])


class Change:
    """By itself, no change. A kind of change is a subclass, and `first + second` makes one after the other."""

    def applied_to(self, corrections: Corrections) -> Corrections:
        return corrections

    def actions(self) -> list[str]:
        """What it does, in phrases such as "dropped 12 rows". A change with none is not refitted for."""
        return []

    def corrections(self, data: Dataset) -> Corrections:
        return self.applied_to(Corrections(np.ones(len(data.labelled), bool), data.labelled.labels))

    def __add__(self, other: "Change") -> "Change":
        return Combined((self, other))


NO_CHANGE = Change()


@dataclass(frozen=True, eq=False)
class Combined(Change):
    parts: Sequence[Change]

    def applied_to(self, corrections: Corrections) -> Corrections:
        for part in self.parts:
            corrections = part.applied_to(corrections)
        return corrections

    def actions(self) -> list[str]:
        return [action for part in self.parts for action in part.actions()]


@dataclass(frozen=True, eq=False)
class Drop(Change):
    positions: Array
    """Among the labelled rows."""

    @classmethod
    def in_training(cls, data: Dataset, rows: Array) -> "Drop":
        """From positions among the training rows, or a mask of them."""
        return cls(data.train_positions[rows])

    def applied_to(self, corrections: Corrections) -> Corrections:
        kept = corrections.kept.copy()
        kept[self.positions] = False
        return replace(corrections, kept=kept)

    def actions(self) -> list[str]:
        return _to_rows("dropped", self.positions)


@dataclass(frozen=True, eq=False)
class Relabel(Change):
    positions: Array
    """Among the labelled rows."""
    labels: Array
    """Encoded, one for each position."""

    def applied_to(self, corrections: Corrections) -> Corrections:
        labels = corrections.labels.copy()
        labels[self.positions] = self.labels
        return replace(corrections, labels=labels)

    def actions(self) -> list[str]:
        return _to_rows("relabelled", self.positions)


@dataclass(frozen=True, eq=False)
class Reweight(Change):
    positions: Array
    """Among the labelled rows."""
    factors: Array

    def applied_to(self, corrections: Corrections) -> Corrections:
        factors = np.ones(len(corrections.kept))
        factors[self.positions] = self.factors
        return replace(corrections, weight_factors=factors)

    def actions(self) -> list[str]:
        return _to_rows("reweighted", self.positions)


@dataclass(frozen=True, eq=False)
class AddTargets(Change):
    positions: Array
    """Among the targets, which can then no longer judge."""

    def applied_to(self, corrections: Corrections) -> Corrections:
        return replace(corrections, added_targets=self.positions)

    def actions(self) -> list[str]:
        return _to_rows("added", self.positions)


@dataclass(frozen=True, eq=False)
class DropColumns(Change):
    """In the test rows too."""

    names: Sequence[Hashable]

    def applied_to(self, corrections: Corrections) -> Corrections:
        return replace(corrections, dropped_columns=corrections.dropped_columns.union(self.names))

    def actions(self) -> list[str]:
        noun = "column" if len(self.names) == 1 else "columns"
        return [f"dropped the {noun} {listing(self.names)}"] if self.names else []


@dataclass(frozen=True, eq=False)
class MarkMissing(Change):
    """In the test rows too."""

    values: Mapping[Hashable, Sequence[Any]]
    """By column, the values that stand for a gap."""

    def applied_to(self, corrections: Corrections) -> Corrections:
        joined = {
            name: frozenset(codes).union(corrections.missing.get(name, ())) for name, codes in self.values.items()
        }
        return replace(corrections, missing={**corrections.missing, **joined})

    def actions(self) -> list[str]:
        columns: dict[str, list[Hashable]] = {}
        for name, codes in self.values.items():
            columns.setdefault(listing(codes), []).append(name)
        return [
            f"treated {codes} as missing in {listing(names) if len(names) < 3 else f'{len(names)} columns'}"
            for codes, names in columns.items()
        ]


def as_phrase(change: Change) -> str:
    """Such as "relabelled 20 rows and dropped 3 rows"."""
    *others, last = change.actions() or ["changed nothing"]
    return f"{', '.join(others)} and {last}" if others else last


def in_words(change: Change) -> str:
    return f"{capitalised(as_phrase(change))}."


def _to_rows(verb: str, positions: Array) -> list[str]:
    return [f"{verb} {counted(len(positions), 'row')}"] if len(positions) else []


# From and to the arguments of `Study.what_if`, and the review's decisions.


def from_arguments(
    context: StudyContext,
    drop: Ids = None,
    relabel: NewLabels = None,
    drop_columns: ColumnNames = None,
    missing: MissingCodes = None,
) -> Change:
    """With no argument, the change that the study's review decisions make."""
    if drop is None and relabel is None and drop_columns is None and missing is None:
        return from_decisions(context, context.definition.decisions)
    relabelled, new_labels, dropped = labelled_and_dropped(context.raw_rows, relabel, drop, "relabel")
    names = [
        column_edits.changeable(context, name, "drop_columns") for name in column_names(drop_columns, "drop_columns")
    ]
    to_rows = Relabel(relabelled, context.raw_rows.target_type.encode(new_labels)) + Drop(dropped)
    return to_rows + DropColumns(list(dict.fromkeys(names))) + MarkMissing(_codes(context, missing))


def labelled_and_dropped(data: Dataset, labels: object, drop: Ids, argument: str) -> tuple[Array, list[Any], Array]:
    """From row ids to the positions of the rows that get a label, those labels, and the positions of those dropped."""
    if labels is not None and not isinstance(labels, Mapping | pd.Series):
        raise OptionError(f"{argument} must map row ids to their right labels, such as {{3: 'cat'}}.")
    by_id = {} if labels is None else dict(labels.items())
    dropped = np.unique(positions_of([] if drop is None else drop, data.labelled, "training rows"))
    labelled = positions_of(list(by_id), data.labelled, "training rows")
    if len(both := np.intersect1d(dropped, labelled)):
        raise OptionError(f"Row {listing(data.labelled.ids[both], 3)} is both dropped and relabelled; choose one.")
    return labelled, list(by_id.values()), dropped


def positions_in(data: Dataset, origins: Sequence[int]) -> Array:
    """From positions in the training input to those among the labelled rows, with -1 for a row that has no label."""
    known = data.labelled.origins
    positions = np.searchsorted(known, origins).clip(max=len(known) - 1)
    return np.where(known[positions] == np.asarray(origins, int), positions, -1)


def _codes(context: StudyContext, missing: MissingCodes) -> dict[Hashable, list[Any]]:
    if missing is not None and not isinstance(missing, Mapping | pd.Series):
        raise OptionError("missing maps columns to the values that stand for a gap, such as {'insulin': 0}.")
    codes: dict[Hashable, list[Any]] = {}
    for name, values in () if missing is None else missing.items():
        given = column_names(values, f"missing[{name!r}]", "a value or a list of values")
        if present := [value for value in given if not pd.isna(value)]:
            codes.setdefault(column_edits.changeable(context, name, "missing"), []).extend(present)
    edits = MarkMissing(codes).corrections(context.raw_rows).column_edits
    sources = filter(None, (context.definition.train, context.definition.test))
    if codes and not any(edits.of(source).columns for source in sources):
        name, values = next(iter(codes.items()))
        raise OptionError(
            f"No cell of {name!r} is {listing(values)}, so nothing would change; give a value that it has."
        )
    return codes


def to_arguments(data: Dataset, change: Change) -> dict[str, Any]:
    """The arguments that make this change. Those that it has no use for are left out."""
    corrections, log = change.corrections(data), log_table(data, change)
    arguments = as_arguments(log) | {
        "drop_columns": sorted(corrections.dropped_columns, key=str),
        "missing": {name: sorted(codes, key=str) for name, codes in corrections.missing.items()},
    }
    return {name: value for name, value in arguments.items() if value}


def from_decisions(context: StudyContext, decisions: Sequence[Decision]) -> Change:
    """Labels that are verified as recorded facts stay, whatever was decided before they were."""
    standing = [one for one in decisions if one.action != "relabel" or context.definition.verified != "all"]
    return from_arguments(context, **as_arguments(decisions_table(context.raw_rows, standing)))


def set_aside(context: StudyContext, decisions: Sequence[Decision]) -> list[Remark]:
    """A warning, if `from_decisions` leaves any of these out."""
    count = sum(one.action == "relabel" for one in decisions)
    words = f"New labels from an earlier review ({count:,}) stay saved, but are not used while all labels are verified."
    return [Remark.warning("label", words)] if count and context.definition.verified == "all" else []


def decisions_table(data: Dataset, decisions: Iterable[Decision]) -> pd.DataFrame:
    """Review decisions by row id, the oldest first."""
    decisions = list(decisions)
    positions = positions_in(data, [decision.position for decision in decisions])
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
    """A `decisions_table` or a `log_table` as `drop` and `relabel`."""
    action = decisions["action"]
    return {
        "drop": decisions.index[action == "drop"].tolist(),
        "relabel": decisions["new_label"][action == "relabel"].to_dict(),
    }


def log_table(data: Dataset, change: Change) -> pd.DataFrame:
    """By the id of each dropped or relabelled row: `action`, `label` and `new_label`."""
    corrections = change.corrections(data)
    positions = np.flatnonzero(corrections.touched(data))
    stays, new_labels = corrections.kept[positions], data.target_type.as_cells(corrections.labels[positions])
    columns = {
        "action": np.where(stays, "relabel", "drop"),
        "label": data.labelled.table[data.label].iloc[positions].tolist(),
        "new_label": [label if kept else None for label, kept in zip(new_labels, stays, strict=True)],
    }
    return pd.DataFrame(columns, data.labelled.ids[positions], dtype=object)
