"""From rows to drop and relabel, to corrected data with a log of the changes."""

import logging
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from datablame.analyses.changes.change import Change
from datablame.context.definition import StudyDefinition
from datablame.context.row_ids import positions_of
from datablame.context.study_context import StudyContext
from datablame.data import labels
from datablame.data.io import rewriting
from datablame.data.rows import Dataset
from datablame.errors import OptionError, StorageError, choices, listing
from datablame.numerics.arrays import Array
from datablame.store.decisions import Decision
from datablame.store.home import replacing

Drop = Iterable[Hashable] | None
Relabel: TypeAlias = Mapping[Hashable, Any] | pd.Series | None


def change_of(context: StudyContext, drop: Drop, relabel: Relabel) -> Change:
    """With neither argument, the change that the study's review decisions make."""
    data = context.raw_rows
    if drop is None and relabel is None:
        return change_of(context, **arguments(decided(data, context.definition.decisions)))
    if relabel is not None and not isinstance(relabel, Mapping | pd.Series):
        raise OptionError("relabel maps row ids to their new labels, such as {3: 'cat'}.")
    new: dict[Hashable, Any] = {} if relabel is None else dict(relabel.items())
    kept, values = np.ones(len(data.labelled), bool), data.labelled.labels.copy()
    kept[positions_of([] if drop is None else drop, data.labelled, "training rows")] = False
    positions = positions_of(list(new), data.labelled, "training rows")
    if not kept[positions].all():
        raise OptionError(
            f"Row {listing(data.labelled.ids[positions[~kept[positions]]], 3)} is both dropped and relabelled; choose one."
        )
    values[positions] = encoded(data, list(new.values()))
    return Change(kept, values)


def encoded(data: Dataset, given: list[Any]) -> Array:
    """Labels as the rows hold them."""
    column = pd.Series(given, dtype=object)
    if data.task == "regression":
        values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        for bad in column[~np.isfinite(values)]:
            raise OptionError(f"The new label {bad!r} is not a finite number; give one.")
        return np.asarray(values)
    positions = labels.class_indices(column.fillna("nothing"), data.classes)
    for bad in column[positions < 0]:
        raise OptionError(f"There is no class {bad!r}; {choices(bad, data.classes)}")
    return positions


def decided(data: Dataset, decisions: Sequence[Decision]) -> pd.DataFrame:
    """The decisions by row id, the oldest first."""
    positions = pd.Index(data.labelled.origins).get_indexer([one.position for one in decisions])
    made = [one for one, position in zip(decisions, positions, strict=True) if position >= 0]
    positions = positions[positions >= 0]
    columns = {
        "action": [one.action for one in made],
        "label": data.labelled.table[data.label].iloc[positions].tolist(),
        "new_label": [one.label for one in made],
        "made": [one.made for one in made],
    }
    return pd.DataFrame(columns, data.labelled.ids[positions], dtype=object)


def arguments(decisions: pd.DataFrame) -> dict[str, Any]:
    """The same as `drop` and `relabel`."""
    action = decisions["action"]
    return {
        "drop": decisions.index[action == "drop"].tolist(),
        "relabel": decisions["new_label"][action == "relabel"].to_dict(),
    }


def log(data: Dataset, change: Change) -> pd.DataFrame:
    positions = np.flatnonzero(~change.kept | (change.labels != data.labelled.labels))
    stays = change.kept[positions]
    columns = {
        "action": np.where(stays, "relabel", "drop"),
        "label": data.labelled.table[data.label].iloc[positions].tolist(),
        "new_label": [
            label if kept else None for label, kept in zip(_spelled(data, change.labels[positions]), stays, strict=True)
        ],
    }
    return pd.DataFrame(columns, data.labelled.ids[positions], dtype=object)


def exported(context: StudyContext, change: Change, suffix: str | None = None) -> rewriting.Export:
    return rewriting.exported(context.definition.train, _edits(context.raw_rows, change), suffix)


def export(context: StudyContext, change: Change, path: Path) -> pd.DataFrame:
    """Write the corrected data, and return the log of changes with the export's notes in `attrs["notes"]`."""
    file, original = exported(context, change, path.suffix.lower()), context.definition.train.original
    if path.suffix.lower() != Path(file.file_name).suffix.lower():
        raise OptionError(
            f"The corrected data keeps its format, so {path.name} is the wrong name; use one like {file.file_name}."
        )
    if file.is_new_file and original is not None and original.is_at(path):
        raise OptionError(f"{' '.join(file.notes)} Writing it over {path.name} would lose those; choose another name.")
    write(path, file.content())
    for note in file.notes:
        logging.getLogger("datablame").warning(note)
    changes = log(context.raw_rows, change)
    changes.attrs["notes"] = file.notes
    return changes


def write(path: Path, written: bytes) -> None:
    try:
        with replacing(path) as stream:
            stream.write(written)
    except OSError as error:
        raise StorageError(f"{path} could not be written ({error.strerror}); choose another place.") from error


def corrected(context: StudyContext, change: Change) -> StudyDefinition:
    """The model's settings are fitted afresh, since the model itself belongs to the old rows."""
    inputs, model = context.definition, context.definition.model
    model = replace(
        model,
        trained=None,
        encoder=None,
        checkpoints=(),
        settings=replace(model.settings, refit=model.model is not None),
    )
    title = inputs.title and f"{inputs.title.removesuffix(', corrected')}, corrected"
    corrected_inputs = replace(
        inputs,
        train=rewriting.corrected(inputs.train, _edits(context.raw_rows, change)),
        model=model,
        title=title,
        decisions=(),
        trained_on_test_copies=False,
    )
    return _with_the_same_targets(corrected_inputs, context, change)


def _with_the_same_targets(corrected_inputs: StudyDefinition, context: StudyContext, change: Change) -> StudyDefinition:
    """Held-out rows become the test data as they were given, so that the two studies' metrics compare."""
    data, inputs = context.raw_rows, context.definition
    assert data.labelled.origins is not None and data.targets.origins is not None
    held_out, test = np.array(inputs.held_out, np.intp), inputs.test
    if data.holds_out:
        held_out = data.targets.origins
        test = replace(inputs.train.take(held_out), original=None)
    dropped = data.labelled.origins[~change.kept]
    held_out = np.setdiff1d(held_out, dropped)
    new_positions = held_out - np.searchsorted(dropped, held_out)
    return replace(corrected_inputs, test=test, held_out=tuple(new_positions.tolist()))


def _spelled(data: Dataset, values: Array) -> list[Any]:
    if data.task == "classification":
        return list(data.classes[values].tolist())
    return [int(value) if value % 1 == 0 and abs(value) < 1e15 else value for value in values.tolist()]


def _edits(data: Dataset, change: Change) -> rewriting.Edits:
    given, origins = data.labelled, data.labelled.origins
    assert origins is not None
    positions = np.flatnonzero(change.kept & (change.labels != given.labels))
    rows, donors = origins[positions].tolist(), {}
    if data.task == "classification":
        cells = given.table[data.label].reset_index(drop=True)
        usual = cells.groupby(cells, observed=True).transform("size").groupby(given.labels).idxmax()
        donors = {
            row: int(origins[usual[label]])
            for row, label in zip(rows, change.labels[positions], strict=True)
            if label in usual
        }
    relabel = dict(zip(rows, _spelled(data, change.labels[positions]), strict=True))
    return rewriting.Edits(data.label, frozenset(origins[~change.kept].tolist()), relabel, donors)
