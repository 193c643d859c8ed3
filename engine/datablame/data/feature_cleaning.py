"""Putting the cells of the features in the form that the model takes."""

from collections.abc import Hashable

import pandas as pd

from datablame.data import media, number_parsing
from datablame.data.rows import Expectations
from datablame.data.text_cells import as_dates, as_known, fold, is_text, one_spelling
from datablame.errors import DataError, listing


def for_default_model(
    frames: dict[str, pd.DataFrame], categories: tuple[Hashable, ...]
) -> tuple[list[pd.DataFrame], list[str]]:
    """Only floats and tidy text, under names that are text. Training and test rows are read one way."""
    tidied: list[dict[str, pd.Series]] = [{} for _ in frames]
    notices: list[str] = []
    rich = media.of(next(iter(frames.values())))
    for name in next(iter(frames.values())).columns:
        columns = {what: frame[name] for what, frame in frames.items()}
        if name in categories:
            spelled = {what: column.convert_dtypes().astype("str") for what, column in columns.items()}
            columns = {what: column.astype("category") for what, column in spelled.items()}
        if all(column.dtype.kind in "iufb" for column in columns.values()):
            for column, done in zip(columns.values(), tidied, strict=True):
                done[str(name)] = column.astype(float)  # No copy, if it is floats already.
            continue
        whole, start = pd.concat(columns.values()) if name in rich else _plain_column(columns, notices), 0
        if name not in (*rich, *categories) and is_text(whole) and whole.nunique() > max(0.9 * whole.count(), 20):
            notices.append(f"{name!r} has another text in nearly every row, like an id, so it is not a feature.")
            continue
        for column, done in zip(columns.values(), tidied, strict=True):
            done[str(name)] = whole.iloc[start : start + len(column)].set_axis(column.index)
            start += len(column)
    if not tidied[0]:
        raise DataError("Every column besides the label looks like an id; add at least one feature.")
    return [pd.DataFrame(columns, copy=False) for columns in tidied], notices


def _plain_column(columns: dict[str, pd.Series], notices: list[str]) -> pd.Series:
    whole = pd.concat(columns.values(), ignore_index=True)
    if whole.dtype.kind != "M":
        categorical = any(isinstance(column.dtype, pd.CategoricalDtype) for column in columns.values())
        whole, merged = one_spelling(whole.astype("str"))
        values, unread = number_parsing.parse(whole)
        if not (categorical or unread.any()):
            return values.astype(float)
        for what, column in columns.items():
            if not categorical and column.dtype.kind == "O":
                number_parsing.refuse_stray_text(column.astype("str"), what)
        notices += merged
        dates = as_dates(whole)
        if dates is None:
            return whole
        whole = dates
    return (whole - pd.Timestamp(0, tz=whole.dt.tz)) / pd.Timedelta(days=1)


def for_fitted_model(frame: pd.DataFrame, expects: Expectations, what: str) -> tuple[pd.DataFrame, list[str]]:
    """Spell a file's cells as the model's encoders learned them, however the file was saved."""
    frame, notices = frame.copy(deep=False), list[str]()
    for name in frame.columns.difference(list(expects.unused), sort=False):
        known = set(expects.text_columns.get(name, expects.categories))
        if (
            name not in expects.text_columns
            and media.is_free_text(frame[name], expects.takes_text)
            and not known.intersection(frame[name].head(100))
        ):
            frame[name] = frame[name].fillna("")
        elif is_text(frame[name]):
            frame[name] = _known_text(frame[name], known, what, notices)
        elif name in expects.text_columns and frame[name].dtype.kind in "iufbO":
            frame[name] = _codes_as_text(frame[name], expects.text_columns[name])
    return frame, notices


def _known_text(given: pd.Series, known: set[str], what: str, notices: list[str]) -> pd.Series:
    column = as_known(given, known)
    missing = column.isin(number_parsing.PANDAS_MISSING_WORDS)
    if column.isin(known).any():
        missing |= column.str.strip().str.lower().isin(number_parsing.MISSING_WORDS)
    else:
        number_parsing.refuse_stray_text(column, what)
    column = column.mask(missing & ~column.isin(known))
    changed = given[column.ne(given) & column.notna()]
    if 0 < len(changed) < column.count():
        notices.append(f"In {given.name!r}, took {listing(changed.unique(), 4)} as the model spells it.")
    return column


def _codes_as_text(column: pd.Series, known: list[str]) -> pd.Series:
    """Codes such as 01234 look like numbers in a file, and the model knows them as text."""
    spelled = {
        **dict(zip(number_parsing.parse(pd.Series(known))[0], known, strict=True)),
        **{fold(value): value for value in known},
    }
    return column.map(lambda cell: spelled.get(fold(cell), spelled.get(cell, str(cell))), na_action="ignore").astype(
        "str"
    )
