"""From rows to drop and relabel, to corrected data with a log of the changes."""

import logging
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from datablame.analyses.changes import Change
from datablame.data import labels, rewriting
from datablame.data.rows import Dataset
from datablame.errors import OptionError, StorageError, choices, listing
from datablame.inputs import Inputs
from datablame.numerics.arrays import Array
from datablame.store.decisions import Decision
from datablame.store.home import replacing
from datablame.workbench import Workbench, places_of

Drop = Iterable[Hashable] | None
Relabel: TypeAlias = Mapping[Hashable, Any] | pd.Series | None


def change_of(bench: Workbench, drop: Drop, relabel: Relabel) -> Change:
    """With neither argument, the change that the study's review decisions make."""
    data = bench.read
    if drop is None and relabel is None:
        return change_of(bench, **arguments(decided(data, bench.inputs.decisions)))
    if relabel is not None and not isinstance(relabel, Mapping | pd.Series):
        raise OptionError("relabel maps row ids to their new labels, such as {3: 'cat'}.")
    new: dict[Hashable, Any] = {} if relabel is None else dict(relabel.items())
    kept, values = np.ones(len(data.given), bool), data.given.labels.copy()
    kept[places_of([] if drop is None else drop, data.given, "training rows")] = False
    places = places_of(list(new), data.given, "training rows")
    if not kept[places].all():
        raise OptionError(
            f"Row {listing(data.given.ids[places[~kept[places]]], 3)} is both dropped and relabelled; choose one."
        )
    values[places] = encoded(data, list(new.values()))
    return Change(kept, values)


def encoded(data: Dataset, given: list[Any]) -> Array:
    """Labels as the rows hold them."""
    column = pd.Series(given, dtype=object)
    if data.task == "regression":
        values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        for bad in column[~np.isfinite(values)]:
            raise OptionError(f"The new label {bad!r} is not a finite number; give one.")
        return np.asarray(values)
    places = labels.positions(column.fillna("nothing"), data.classes)
    for bad in column[places < 0]:
        raise OptionError(f"There is no class {bad!r}; {choices(bad, data.classes)}")
    return places


def decided(data: Dataset, decisions: Sequence[Decision]) -> pd.DataFrame:
    """The decisions by row id, the oldest first."""
    places = pd.Index(data.given.origins).get_indexer([one.position for one in decisions])
    made = [one for one, place in zip(decisions, places, strict=True) if place >= 0]
    places = places[places >= 0]
    columns = {
        "action": [one.action for one in made],
        "label": data.given.table[data.label].iloc[places].tolist(),
        "new_label": [one.label for one in made],
        "made": [one.made for one in made],
    }
    return pd.DataFrame(columns, data.given.ids[places], dtype=object)


def arguments(decisions: pd.DataFrame) -> dict[str, Any]:
    """The same as `drop` and `relabel`."""
    action = decisions["action"]
    return {
        "drop": decisions.index[action == "drop"].tolist(),
        "relabel": decisions["new_label"][action == "relabel"].to_dict(),
    }


def log(data: Dataset, change: Change) -> pd.DataFrame:
    places = np.flatnonzero(~change.kept | (change.labels != data.given.labels))
    stays = change.kept[places]
    columns = {
        "action": np.where(stays, "relabel", "drop"),
        "label": data.given.table[data.label].iloc[places].tolist(),
        "new_label": [
            label if kept else None for label, kept in zip(_spelled(data, change.labels[places]), stays, strict=True)
        ],
    }
    return pd.DataFrame(columns, data.given.ids[places], dtype=object)


def exported(bench: Workbench, change: Change, suffix: str | None = None) -> rewriting.Export:
    return rewriting.exported(bench.inputs.train, _edits(bench.read, change), suffix)


def export(bench: Workbench, change: Change, path: Path) -> pd.DataFrame:
    """Write the corrected data, and return the log of changes with the export's notes in `attrs["notes"]`."""
    file, original = exported(bench, change, path.suffix.lower()), bench.inputs.train.original
    if path.suffix.lower() != Path(file.file_name).suffix.lower():
        raise OptionError(
            f"The corrected data keeps its format, so {path.name} is the wrong name; use one like {file.file_name}."
        )
    if file.is_new_file and original is not None and original.is_at(path):
        raise OptionError(f"{' '.join(file.notes)} Writing it over {path.name} would lose those; choose another name.")
    write(path, file.content())
    for note in file.notes:
        logging.getLogger("datablame").warning(note)
    changes = log(bench.read, change)
    changes.attrs["notes"] = file.notes
    return changes


def write(path: Path, written: bytes) -> None:
    try:
        with replacing(path) as stream:
            stream.write(written)
    except OSError as error:
        raise StorageError(f"{path} could not be written ({error.strerror}); choose another place.") from error


def corrected(bench: Workbench, change: Change) -> Inputs:
    """The model's settings are fitted afresh, since the model itself belongs to the old rows."""
    inputs, model = bench.inputs, bench.inputs.model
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
        train=rewriting.corrected(inputs.train, _edits(bench.read, change)),
        model=model,
        title=title,
        decisions=(),
        trained_on_test_copies=False,
    )
    return _with_the_same_targets(corrected_inputs, bench, change)


def _with_the_same_targets(corrected_inputs: Inputs, bench: Workbench, change: Change) -> Inputs:
    """Held-out rows become the test data as they were given, so that the two studies' metrics compare."""
    data, inputs = bench.read, bench.inputs
    assert data.given.origins is not None and data.targets.origins is not None
    held_out, test = np.array(inputs.held_out, np.intp), inputs.test
    if data.holds_out:
        held_out = data.targets.origins
        test = replace(inputs.train.take(held_out), original=None)
    dropped = data.given.origins[~change.kept]
    held_out = np.setdiff1d(held_out, dropped)
    new_positions = held_out - np.searchsorted(dropped, held_out)
    return replace(corrected_inputs, test=test, held_out=tuple(new_positions.tolist()))


def _spelled(data: Dataset, values: Array) -> list[Any]:
    if data.task == "classification":
        return list(data.classes[values].tolist())
    return [int(value) if value % 1 == 0 and abs(value) < 1e15 else value for value in values.tolist()]


def _edits(data: Dataset, change: Change) -> rewriting.Edits:
    given, origins = data.given, data.given.origins
    assert origins is not None
    places = np.flatnonzero(change.kept & (change.labels != given.labels))
    rows, donors = origins[places].tolist(), {}
    if data.task == "classification":
        cells = given.table[data.label].reset_index(drop=True)
        usual = cells.groupby(cells, observed=True).transform("size").groupby(given.labels).idxmax()
        donors = {
            row: int(origins[usual[label]])
            for row, label in zip(rows, change.labels[places], strict=True)
            if label in usual
        }
    relabel = dict(zip(rows, _spelled(data, change.labels[places]), strict=True))
    return rewriting.Edits(data.label, frozenset(origins[~change.kept].tolist()), relabel, donors)
