"""Putting the cells of the features in the form that the model takes."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from datablame.data import media, number_parsing
from datablame.data.dates import as_dates, days_since_1970, durations_in_days
from datablame.data.rows import Expectations
from datablame.data.text_cells import as_known, is_text, one_spelling
from datablame.errors import DataError, listing
from datablame.pandas_versions import TEXT, as_usual_text
from datablame.remarks import Remark


def for_default_model(
    frames: dict[str, pd.DataFrame], categories: tuple[Hashable, ...], trained_on: Mapping[str, bool]
) -> tuple[dict[str, pd.DataFrame], list[Remark]]:
    """The training and test features as floats and tidy text, under column names that are text. Also notices.

    Each column is cleaned over all the frames at once, so that training and test rows are read the same way.
    """
    train = next(iter(frames.values()))
    media_columns = media.of(train)
    cleaned: dict[str, dict[str, pd.Series]] = {data_name: {} for data_name in frames}
    notices: list[Remark] = []
    for name in train.columns:
        columns = {data_name: frame[name] for data_name, frame in frames.items()}
        if name in categories:
            columns = {data_name: _as_categories(column) for data_name, column in columns.items()}
        elif trained_on.get(str(name), not trained_on):  # A saved model may have taken durations as text.
            columns = {data_name: durations_in_days(column) for data_name, column in columns.items()}
        if all(column.dtype.kind in "iufb" for column in columns.values()):
            for data_name, column in columns.items():
                cleaned[data_name][str(name)] = column.astype(float)  # No copy, if it is floats already.
            continue

        joined = pd.concat(columns.values()) if name in media_columns else _as_floats_or_text(columns, notices)
        if name not in media_columns and name not in categories and _is_unique_text(joined):
            fact = f"{name!r} has another text in nearly every row, like an id, so it is not a feature."
            notices.append(Remark.notice("column", fact))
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


def _as_floats_or_text(columns: dict[str, pd.Series], notices: list[Remark]) -> pd.Series:
    """The columns end to end: as numbers, as days if they are dates, or as text with one spelling for each value."""
    joined = pd.concat(columns.values(), ignore_index=True)
    if joined.dtype.kind == "M":
        return days_since_1970(joined)
    text, respelled = one_spelling(joined.astype(TEXT))
    if not any(map(_is_categorical, columns.values())):
        values, is_unreadable = number_parsing.parse(text)
        if not is_unreadable.any():
            return values.astype(float)
        has_digits = text.drop_duplicates().str.contains(r"\d").any()
        for data_name, column in columns.items():
            if has_digits and column.dtype.kind == "O":
                number_parsing.refuse_stray_text(column.astype(TEXT), data_name)
    notices += respelled
    dates = as_dates(text)
    return text if dates is None else days_since_1970(dates)


def for_fitted_model(
    frame: pd.DataFrame, expects: Expectations, data_name: str, *, is_spelled: bool
) -> tuple[pd.DataFrame, list[Remark]]:
    """A file's cells as the model met them, however the file was saved. Also notices.

    A file that `is_spelled` has no types, so a word in it may stand for a missing cell, and an empty cell for "".
    """
    frame = frame.copy(deep=False)
    left_open = left_as_written(frame, expects) if is_spelled else frozenset()
    notices = []
    for name in frame.columns.difference(list(expects.unused), sort=False):
        column = frame[name]
        known = expects.text_columns.get(name, list(expects.categories))
        is_free_text = name not in expects.text_columns and media.is_free_text(column, expects.takes_text)
        if is_free_text and not column.head(100).isin(known).any():
            frame[name] = column.fillna("")
            continue
        is_coded = (
            any(isinstance(value, str) for value in expects.text_columns.get(name, ()))
            and column.dtype.kind in "iufbO"
            and not _is_categorical(column)
        )
        if name not in left_open and (is_coded or is_text(column)):
            cells = as_known(column, known)
            frame[name] = as_usual_text(cells) if is_text(cells) else cells
            respelled = column[cells.notna() & cells.astype(str).ne(column.astype(str))]
            if 0 < len(respelled) < cells.count():
                fact = f"In {name!r}, took {listing(respelled.unique(), 4)} as the model spells it."
                notices.append(Remark.notice("column", fact))
        if is_spelled and is_text(column) and name not in left_open:
            frame[name] = _without_words_for_missing(frame[name], known, data_name)
        if frame[name].dtype.kind == "O" and not _is_categorical(column) and frame[name].hasnans:
            frame[name] = _with_known_gaps(frame[name], expects.text_columns.get(name, ()))
    return frame, notices


def left_as_written(frame: pd.DataFrame, expects: Expectations) -> frozenset[Hashable]:
    """The columns of text of which the model records nothing, so that only its fit can show how it met them."""

    if not expects.hides_its_inputs and all(expects.text_columns.values()):
        return frozenset()

    def is_unrecorded(name: Hashable) -> bool:
        if name in expects.text_columns:
            return not expects.text_columns[name]
        column = frame[name]
        is_known_text = column.isin(expects.categories).any() and number_parsing.typed(column) is column
        return expects.hides_its_inputs and not is_known_text

    return frozenset(
        name
        for name, column in frame.items()
        if name not in expects.unused
        and is_text(column)
        and is_unrecorded(name)
        and (name in expects.text_columns or not media.is_free_text(column, expects.takes_text))
    )


def _is_categorical(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _without_words_for_missing(column: pd.Series, known: list[Any], data_name: str) -> pd.Series:
    """Words such as "NA" are emptied, unless the model knows them as categories."""
    text, is_known = column.astype(TEXT), column.isin(known)
    is_missing = text.isin(number_parsing.PANDAS_MISSING_WORDS)
    if (is_known & column.notna()).any():
        is_missing |= text.str.strip().str.lower().isin(number_parsing.MISSING_WORDS)
    else:
        number_parsing.refuse_stray_text(text, data_name)
    return column.mask(is_missing & ~is_known)


def _with_known_gaps(column: pd.Series, known: Collection[Any]) -> pd.Series:
    """A file has one kind of gap, and scikit-learn tells NaN, None and "" apart."""
    gaps = [value for value in known if pd.isna(value)] or [value for value in known if value == ""]
    if gaps and not any(isinstance(gap, float) for gap in gaps):
        return column.astype(object).where(column.notna(), gaps[0])
    return column.where(column.notna(), np.nan)
