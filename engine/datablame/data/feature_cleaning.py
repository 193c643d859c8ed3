"""Putting the cells of the features in the form that the model takes."""

from collections.abc import Hashable

import pandas as pd

from datablame.data import media, number_parsing
from datablame.data.rows import Expectations
from datablame.data.text_cells import as_dates, as_known, is_text, normalise, one_spelling
from datablame.errors import DataError, listing
from datablame.pandas_versions import TEXT, as_usual_text


def for_default_model(
    frames: dict[str, pd.DataFrame], categories: tuple[Hashable, ...]
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """The training and test features as floats and tidy text, under column names that are text. Also notices.

    Each column is cleaned over all the frames at once, so that training and test rows are read the same way.
    """
    train = next(iter(frames.values()))
    media_columns = media.of(train)
    cleaned: dict[str, dict[str, pd.Series]] = {data_name: {} for data_name in frames}
    notices: list[str] = []
    for name in train.columns:
        columns = {data_name: frame[name] for data_name, frame in frames.items()}
        if name in categories:
            columns = {data_name: _as_categories(column) for data_name, column in columns.items()}
        if all(column.dtype.kind in "iufb" for column in columns.values()):
            for data_name, column in columns.items():
                cleaned[data_name][str(name)] = column.astype(float)  # No copy, if it is floats already.
            continue

        joined = pd.concat(columns.values()) if name in media_columns else _as_floats_or_text(columns, notices)
        if name not in media_columns and name not in categories and _is_unique_text(joined):
            notices.append(f"{name!r} has another text in nearly every row, like an id, so it is not a feature.")
            continue
        start = 0
        for data_name, column in columns.items():
            cleaned[data_name][str(name)] = joined.iloc[start : start + len(column)].set_axis(column.index)
            start += len(column)
    if not any(cleaned.values()):
        raise DataError("Every column besides the label looks like an id; add at least one feature.")
    return {data_name: pd.DataFrame(columns, copy=False) for data_name, columns in cleaned.items()}, notices


def _as_categories(column: pd.Series) -> pd.Series:
    return column.convert_dtypes().astype(TEXT).astype("category")


def _is_unique_text(column: pd.Series) -> bool:
    return is_text(column) and column.nunique() > max(0.9 * column.count(), 20)


def _as_floats_or_text(columns: dict[str, pd.Series], notices: list[str]) -> pd.Series:
    """The columns end to end: as numbers, as days if they are dates, or as text with one spelling for each value."""
    joined = pd.concat(columns.values(), ignore_index=True)
    if joined.dtype.kind == "M":
        return _days_since_1970(joined)
    text, respelled = one_spelling(joined.astype(TEXT))
    is_categorical = any(isinstance(column.dtype, pd.CategoricalDtype) for column in columns.values())
    if not is_categorical:
        values, is_unreadable = number_parsing.parse(text)
        if not is_unreadable.any():
            return values.astype(float)
        for data_name, column in columns.items():
            if column.dtype.kind == "O":
                number_parsing.refuse_stray_text(column.astype(TEXT), data_name)
    notices += respelled
    dates = as_dates(text)
    return text if dates is None else _days_since_1970(dates)


def _days_since_1970(dates: pd.Series) -> pd.Series:
    return (dates - pd.Timestamp(0, tz=dates.dt.tz)) / pd.Timedelta(days=1)


def for_fitted_model(frame: pd.DataFrame, expects: Expectations, data_name: str) -> tuple[pd.DataFrame, list[str]]:
    """A file's cells spelled as the model's encoders learned them, however the file was saved. Also notices."""
    frame = frame.copy(deep=False)
    notices = []
    for name in frame.columns.difference(list(expects.unused), sort=False):
        column = frame[name]
        known = set(expects.text_columns.get(name, expects.categories))
        is_free_text = name not in expects.text_columns and media.is_free_text(column, expects.takes_text)
        if is_free_text and not known.intersection(column.head(100)):
            frame[name] = column.fillna("")
        elif is_text(column):
            frame[name] = _as_known_categories(column, known, data_name)
            respelled = column[frame[name].ne(column) & frame[name].notna()]
            if 0 < len(respelled) < frame[name].count():
                notices.append(f"In {name!r}, took {listing(respelled.unique(), 4)} as the model spells it.")
        elif name in expects.text_columns and column.dtype.kind in "iufbO":
            frame[name] = _codes_as_text(column, expects.text_columns[name])
    return frame, notices


def _as_known_categories(column: pd.Series, known: set[str], data_name: str) -> pd.Series:
    """The model's spellings, with words such as "NA" emptied unless the model knows them as categories."""
    column = as_known(column, known)
    is_missing = column.isin(number_parsing.PANDAS_MISSING_WORDS)
    if column.isin(known).any():
        is_missing |= column.str.strip().str.lower().isin(number_parsing.MISSING_WORDS)
    else:
        number_parsing.refuse_stray_text(column, data_name)
    return column.mask(is_missing & ~column.isin(known))


def _codes_as_text(column: pd.Series, known: list[str]) -> pd.Series:
    """Codes such as 01234 look like numbers in a file, and the model knows them as text."""
    known_as_numbers, _ = number_parsing.parse(pd.Series(known))
    by_number = dict(zip(known_as_numbers, known, strict=True))
    by_text = {normalise(code): code for code in known}

    def spell(cell: object) -> str:
        if normalise(cell) in by_text:
            return by_text[normalise(cell)]
        return by_number.get(cell, str(cell))

    return as_usual_text(column.map(spell, na_action="ignore"))
