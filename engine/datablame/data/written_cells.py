"""Cells as a file spells them. A text file has no types, so `007` or `true` is text wherever its reader wants text."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import replace

import pandas as pd

from datablame.data.column_roles import Roles, find_columns
from datablame.data.io import table_files
from datablame.data.io.source import Source
from datablame.data.rows import Expectations
from datablame.data.text_cells import is_text

_CODE = r"0\d+|\+\d+|true|false|TRUE|FALSE|.*[%$€£¥].*"
"""What loses something that a person would notice in becoming a number or a flag."""


def as_written(source: Source, names: Iterable[Hashable]) -> Source:
    """The source with these columns as text, read again from its file. Any other source is returned as it is."""
    return _holding(source, _written(source, names))


def read_like(source: Source, other: Source, *, but: Collection[Hashable] = ()) -> Source:
    """With text wherever `other` has it, since a few rows on their own may look like numbers."""
    return as_written(source, _not_text(source, [name for name in _texts(other) if name not in but]))


def for_model(source: Source, expects: Expectations, roles: Roles) -> Source:
    """With text wherever the model is known to have met it, and wherever it may have met codes."""
    writes = expects.task == "generation"
    has_role = _present(source, [name for role, name in roles.named().items() if role != "label"])
    names = [name for name, known in expects.text_columns.items() if not known or _has_text(known)]
    if writes or (expects.classes is not None and _has_text(expects.classes)):
        names.append(roles.label)
    columns = [source.frame[name] for name in _present(source, names) if name not in has_role]
    # A gap in a column of text may have been the word "nan".
    source = as_written(source, [column.name for column in columns if column.hasnans or not is_text(column)])
    if not (expects.hides_its_inputs or writes):
        return source
    features = [name for name in expects.columns or source.frame if name not in (*expects.unused, *roles.ignore)]
    names = [name for name in _not_text(source, features) if name not in (*has_role, roles.label)]
    written = _written(source, [name for name in names if name not in expects.text_columns])
    codes = {
        name: cells
        for name, cells in written.items()
        if cells.str.fullmatch(_CODE).any() or cells.isin(expects.categories).mean() > 0.5
    }
    return _holding(source, codes)


def _has_text(values: Iterable[object]) -> bool:
    return any(isinstance(value, str) for value in values)


def _present(source: Source, names: Iterable[Hashable]) -> list[Hashable]:
    return [name for name in find_columns(names, source.frame.columns) if name is not None]


def _texts(source: Source) -> list[Hashable]:
    return [name for name, column in source.frame.items() if is_text(column) and column.count()]


def _not_text(source: Source, names: Iterable[Hashable]) -> list[Hashable]:
    return [name for name in _present(source, names) if not is_text(source.frame[name])]


def _written(source: Source, names: Iterable[Hashable]) -> dict[Hashable, pd.Series]:
    names = _present(source, names)
    if not names or source.original is None or source.array is not None or not table_files.lacks_types(source.file):
        return {}
    stream, reading = source.original.stream(), source.original.reading
    frame = table_files.read_records(stream, str(source.file), reading, verbatim=names)[0].frame
    if len(frame) != len(source.frame):  # It no longer holds all of its file's rows.
        return {}
    return {name: frame[name].set_axis(source.frame.index) for name in names if name in frame and is_text(frame[name])}


def _holding(source: Source, columns: dict[Hashable, pd.Series]) -> Source:
    if not columns:
        return source
    frame = source.frame.copy(deep=False)
    for name, cells in columns.items():
        frame[name] = cells
    return replace(source, frame=frame)
