"""Choosing the feature columns, and putting them in the form that the model takes."""

from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from datablame.data import media, numbers
from datablame.data.io import picture_folders
from datablame.data.roles import Roles, find_column, is_like_id, is_named_id
from datablame.data.rows import Expectations
from datablame.data.text_cells import as_dates, as_known, fold, is_text, one_spelling
from datablame.errors import DataError, ModelError, listing
from datablame.results import picture_column


def choose(
    frame: pd.DataFrame, roles: Roles, expects: Expectations | None, *, trained_on: Collection[str]
) -> tuple[list[Hashable], list[str]]:
    """The names of the features: the model's own if it has any, else every column without a role.

    Ids are left out, unless a saved default model was `trained_on` them.
    """
    if expects is not None and expects.columns is not None:
        used = {find_column(name, frame.columns) for name in expects.columns if name not in expects.unused}
        if roles.label in used:
            raise ModelError(
                f"The model takes {roles.label!r} as a feature, so it cannot be the label; "
                "choose the column that the model predicts."
            )
        kept = [name for name in (*roles.named().values(), *roles.ignore) if name in used]
        notices = [f"The model was fitted on {listing(kept)}, so that stays a feature."] if kept else []
        return expects.columns, notices
    taken = {*roles.named().values(), *roles.ignore}
    names, notices = [name for name in frame.columns if name not in taken], []
    width = None if expects is None else expects.width
    if (picture := picture_column(frame[names])) is not None:
        if expects is not None:
            return [picture], []
        names = [name for name in names if name != picture_folders.name_column(frame)]
    if expects is not None and expects.takes_text:
        lengths = {name: frame[name].head(500).str.len().mean() for name in names if is_text(frame[name])}
        if not lengths:
            raise ModelError("The model takes texts, and the table has no column of them; give the raw texts.")
        longest = max(lengths, key=lengths.__getitem__)
        return [longest], [f"Gave the model the texts in {longest!r}."] * (len(lengths) > 1)
    for name in [name for name in names if name not in roles.categories]:
        if len(names) != width and str(name) not in trained_on and is_like_id(frame[name]):
            names.remove(name)
            notices.append(f"{name!r} looks like a row id, so it is not a feature.")
        elif is_named_id(name):
            notices.append(
                f"{name!r} is named like an id and is a feature; list it under ignore, group or categories "
                "unless it is a quantity."
            )
    if not names:
        raise DataError("The training data has no columns besides the label; add at least one feature.")
    if width is not None and len(names) != width:
        raise ModelError(
            f"The model takes {width} unnamed features and the table has {len(names)} ({listing(names, 4)}); "
            "ignore the extra columns, or give the preprocessor that the model was fitted behind."
        )
    return names, notices


def select(frame: pd.DataFrame, names: list[Hashable], spare: frozenset[Hashable], what: str) -> pd.DataFrame:
    """These columns, matched by name. A `spare` one may be absent."""
    found = {name: name if name in frame else find_column(name, frame.columns) for name in names}
    missing = [name for name, column in found.items() if column is None and name not in spare]
    if missing:
        raise ModelError(
            f"The {what} lacks the feature{'s' * (len(missing) > 1)} {listing(missing)}; "
            "use a table with all the columns that the model takes."
        )
    present = {name: column for name, column in found.items() if column is not None}
    return frame[list(present.values())].set_axis(list(present), axis=1).reindex(columns=names)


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
        values, unread = numbers.parse(whole)
        if not (categorical or unread.any()):
            return values.astype(float)
        for what, column in columns.items():
            if not categorical and column.dtype.kind == "O":
                numbers.refuse_stray_text(column.astype("str"), what)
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
    missing = column.isin(numbers.PANDAS_MISSING_WORDS)
    if column.isin(known).any():
        missing |= column.str.strip().str.lower().isin(numbers.MISSING_WORDS)
    else:
        numbers.refuse_stray_text(column, what)
    column = column.mask(missing & ~column.isin(known))
    changed = given[column.ne(given) & column.notna()]
    if 0 < len(changed) < column.count():
        notices.append(f"In {given.name!r}, took {listing(changed.unique(), 4)} as the model spells it.")
    return column


def _codes_as_text(column: pd.Series, known: list[str]) -> pd.Series:
    """Codes such as 01234 look like numbers in a file, and the model knows them as text."""
    spelled = {
        **dict(zip(numbers.parse(pd.Series(known))[0], known, strict=True)),
        **{fold(value): value for value in known},
    }
    return column.map(lambda cell: spelled.get(fold(cell), spelled.get(cell, str(cell))), na_action="ignore").astype(
        "str"
    )


def refuse_infinite(features: Any, ids: pd.Index, what: str) -> None:
    rows: Any
    names: Any
    if isinstance(features, pd.DataFrame):
        names = [name for name, column in features.items() if column.dtype.kind == "f" and np.isinf(column).any()]
        rows = [np.isinf(features[name].to_numpy(float, na_value=np.nan)).argmax() for name in names]
    elif sparse.issparse(features):
        cells = features.tocoo()
        rows, names = cells.row[np.isinf(cells.data)], cells.col[np.isinf(cells.data)]
    elif features.dtype.kind == "f" and np.isinf(features).any():
        rows, names = np.nonzero(np.isinf(features.reshape(len(features), -1)))
    else:
        return
    if len(rows):
        raise DataError(
            f"Row {ids[rows[0]]} of the {what} is infinite in column {listing([names[0]])}; correct or empty that cell."
        )
