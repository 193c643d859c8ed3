"""Reading an older version of the training data in the newer one's terms: its sheet, names, types and spellings."""

import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from datablame.analyses.changes.export import with_a_fresh_model
from datablame.context.definition import StudyDefinition
from datablame.data import media, number_parsing, written_cells
from datablame.data.column_roles import find_columns
from datablame.data.dates import as_dates, as_dates_if_clear
from datablame.data.io.loading import as_source
from datablame.data.io.source import Reading, Source
from datablame.data.io.table_files import sheet_names
from datablame.data.rows import Dataset
from datablame.data.text_cells import as_known, comparison_key, is_text
from datablame.errors import DataError, Error, listing
from datablame.pandas_versions import TEXT

NAME = "old training data"
_FLAGS = {"yes": 1, "y": 1, "t": 1, "no": 0, "n": 0, "f": 0}


@contextmanager
def naming_it() -> Iterator[None]:
    """Errors inside say that they are about the old version."""
    try:
        yield
    except Error as error:
        raise type(error)("In the old version: ", *error.parts) from error


def read(new: StudyDefinition, old: Any, sheet: str | None = None) -> StudyDefinition:
    """A study of the old rows, with the new one's roles and kind of model. `old` is a definition, or training data."""
    if isinstance(old, StudyDefinition):
        roles = new.roles.named()
        names = {name: roles[role] for role, name in old.roles.named().items() if role in roles}
        source = _renamed(old.without_vectors().train, names)
    else:
        sheets = sheet_names(Path(old).expanduser()) if isinstance(old, str | os.PathLike) else []
        source = as_source(old, NAME, reading=reading_like(new.train, sheets, sheet))
    names = dict(zip(find_columns(new.train.frame, source.frame.columns), new.train.frame, strict=True))
    source = _renamed(source, names if source.label is None else {**names, source.label: new.roles.label})
    source = written_cells.read_like(source, new.train)

    def present(columns: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
        return tuple(name for name in columns if name in source.frame)

    roles_now = replace(new.roles, ignore=present(new.roles.ignore), id=next(iter(present((new.roles.id,))), None))
    fresh = with_a_fresh_model(new.without_vectors())
    return replace(fresh, train=source, test=None, roles=roles_now, held_out=(), ranked_targets=(), verified=None)


def spelled_like(old: StudyDefinition, new: StudyDefinition, data: Dataset) -> StudyDefinition:
    """With the label and each feature in the type and the spelling that they have in `new`, whose rows `data` has."""
    frame, new_frame = old.train.frame.copy(deep=False), new.train.frame
    names = features_of(data, new.train)
    if missing := [name for name in names if name not in frame]:
        raise DataError(f"The old version lacks the feature {listing(missing)}; name it alike in both, or ignore it.")
    _refuse_same_sheet(old.train, new.train)
    for name in names:
        if name not in data.media:
            frame[name] = _like(frame[name], new_frame[name])
    if data.label in frame:
        convert = _as_classes if len(data.classes) else _like
        frame[data.label] = convert(frame[data.label], new_frame[data.label])
    return replace(old, train=replace(old.train, frame=frame, original=None))


def features_of(data: Dataset, source: Source) -> list[Hashable]:
    """The columns of the source that the features are made of."""
    if source.array is not None or source.embeddings is not None:
        return []
    names = find_columns(map(media.source_column, data.train.features), source.frame.columns)
    return [name for name in dict.fromkeys(names) if name is not None]


def reading_like(new: Source, sheets: list[str], sheet: str | None = None) -> Reading:
    """The new version's sheet, if it is among the old one's `sheets`; and no header if the new one has none."""
    reading = Reading() if new.original is None else new.original.reading
    has_no_header = reading.header is None or reading.header is False
    return Reading(sheet or (reading.sheet if reading.sheet in sheets else None), None if has_no_header else "infer")


def _renamed(source: Source, names: dict[Any, Any]) -> Source:
    label = None if source.label is None else names.get(source.label, source.label)
    return replace(source, frame=source.frame.rename(columns=names), label=label)


def _refuse_same_sheet(old: Source, new: Source) -> None:
    """One workbook, given twice, is meant for two of its sheets."""
    if old.original is None or new.original is None or (sheet := old.original.reading.sheet) is None:
        return
    if (old.original.checksum, sheet) != (new.original.checksum, new.original.reading.sheet):
        return
    if others := [name for name in pd.ExcelFile(old.original.stream(), engine="calamine").sheet_names if name != sheet]:
        raise DataError(
            f"Both versions are the sheet {sheet!r} of {old.file}, which also has {listing(others)}; name the old "
            "version's sheet."
        )


def _like(old: pd.Series, new: pd.Series) -> pd.Series:
    if not old.count() or (is_text(old) and is_text(new)):
        return _with_known_dates(old, new)
    if new.dtype.kind == "M":
        return _or_refuse(old, old if old.dtype.kind == "M" else as_dates(old.astype(TEXT)), "dates")
    if new.dtype.kind in "iufb" and old.dtype.kind not in "iufb":
        cells = old.map(_as_flag, na_action="ignore") if new.dropna().isin([0, 1]).all() else old
        values, is_unreadable = number_parsing.parse(cells.astype(TEXT))
        return _or_refuse(old[is_unreadable], None if is_unreadable.any() else _as_type_of(values, new), "numbers")
    if new.dtype.kind in "iufb":
        return old if (old.dtype.kind == "b") == (new.dtype.kind == "b") else _as_type_of(old.astype(float), new)
    if old.dtype.kind == "M":
        return _with_known_dates(old.astype(TEXT), new)
    if not all(map(pd.api.types.is_scalar, new.head(100))):  # Such as vectors.
        return old
    cells = as_known(old, new.unique())
    if old.dtype.kind in "iufb" and not cells.isin(new.unique()).any():
        return _or_refuse(old, None, "other words")
    return cells


def _as_type_of(numbers: pd.Series, new: pd.Series) -> pd.Series:
    return numbers.astype(bool) if new.dtype.kind == "b" and numbers.isin([0, 1]).all() else numbers


def _with_known_dates(old: pd.Series, new: pd.Series) -> pd.Series:
    """Dates in another format, each spelled as the new version spells that day, or else in ISO 8601."""
    if not old.count() or not is_text(new) or old.isin(new).any():
        return old
    old_dates, new_dates = as_dates_if_clear(old), as_dates_if_clear(new.astype(TEXT))
    if old_dates is None or new_dates is None:
        return old
    spellings = new.groupby(new_dates.to_numpy()).last()
    return old_dates.map(spellings).fillna(old_dates.astype(TEXT))


def _or_refuse(old: pd.Series, converted: pd.Series | None, kind: str) -> pd.Series:
    if converted is None:
        raise DataError(
            f"The old version has {listing(old.dropna().unique(), 3)} in {old.name!r}, where the new one has {kind}; "
            "write that column alike in both, or ignore it."
        )
    return converted


def _as_flag(cell: object) -> object:
    key = comparison_key(cell)
    return _FLAGS.get(str(key), key)


def _as_classes(old: pd.Series, new: pd.Series) -> pd.Series:
    """A class that one version lacks is a change. If each has a class of its own, they were renamed."""
    old_names, new_names = (column.dropna().unique().tolist() for column in (old, new))
    are_flags = all(_as_flag(name) in (0, 1) for name in (*old_names, *new_names))
    key = _as_flag if are_flags else comparison_key
    known = {key(name): name for name in new_names}
    spelled = {name: name if name in new_names and not are_flags else known.get(key(name), name) for name in old_names}
    lost = [name for name in old_names if key(name) not in known]
    gained = [name for name in new_names if key(name) not in set(map(key, old_names))]
    if lost and gained:
        raise DataError(
            f"The old version has the label {listing(lost)}, and the new one has {listing(gained)} instead; spell "
            "the classes alike in both."
        )
    codes, names = pd.factorize(old)
    cells = np.array([*(spelled[name] for name in names.tolist()), np.nan], object)[codes]
    return pd.Series(cells, old.index, name=old.name).infer_objects()
