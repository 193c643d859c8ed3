"""Choosing the feature columns, and putting them in the form that the model takes."""

from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from datablame.data.column_guesses import is_like_id, is_named_id
from datablame.data.column_roles import Roles, find_column
from datablame.data.io import picture_folders
from datablame.data.rows import Expectations
from datablame.data.text_cells import is_text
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
