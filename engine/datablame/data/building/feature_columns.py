"""Choosing which columns are the features, for the training and the test data alike."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from datablame.data import media, vector_columns
from datablame.data.building import feature_cleaning
from datablame.data.column_roles import Roles, find_columns, is_like_id, is_named_id
from datablame.data.io import encodings, picture_folders, table_files
from datablame.data.io.source import TRAIN, Source
from datablame.data.rows import Expectations
from datablame.data.text_cells import is_text
from datablame.errors import DataError, ModelError, listing
from datablame.remarks import Remark, Remedy
from datablame.row_display import picture_column, with_bytes_spelled

NamesAndNotices = tuple[list[Hashable], list[Remark]]


def build(
    sources: dict[str, Source],
    tables: dict[str, pd.DataFrame],
    *,
    roles: Roles,
    expects: Expectations | None,
    trained_on: Mapping[str, bool],
) -> tuple[dict[str, Any], list[Remark]]:
    """Each source's features, by the row ids of its table; and notices."""
    embeddings = {name: source.embeddings for name, source in sources.items() if source.embeddings is not None}
    if embeddings:
        features = {name: frame.set_axis(tables[name].index) for name, frame in embeddings.items()}
        return vector_columns.rescaled(features), []
    if expects is not None and expects.columns is None and encodings.IDS in sources[TRAIN].frame:
        raise ModelError("The rows are a tokenizer's encodings; give that tokenizer too, with a Hugging Face model.")
    if any(source.array is not None for source in sources.values()):
        return _array_features(sources, expects), []

    vectors = _vectors_to_expand(sources[TRAIN], roles=roles, expects=expects, trained_on=trained_on)
    frames = {name: vector_columns.expanded(source.frame, vectors, name) for name, source in sources.items()}
    names, notices = choose(frames[TRAIN], roles, expects, trained_on=trained_on)
    optional = frozenset() if expects is None else expects.unused
    features = {
        name: select(frame, names, optional=optional, data_name=name).set_axis(tables[name].index)
        for name, frame in frames.items()
    }
    if expects is None:
        features = {name: with_bytes_spelled(frame) for name, frame in features.items()}
        features, assumed = feature_cleaning.for_default_model(features, roles.categories, trained_on)
        return vector_columns.rescaled(features) if vectors else features, notices + assumed
    for name, source in sources.items():
        if source.file is not None:
            features[name], respelled = feature_cleaning.for_fitted_model(
                features[name], expects, name, is_spelled=table_files.lacks_types(source.file)
            )
            notices += respelled
    return features, notices


def _vectors_to_expand(
    train: Source, *, roles: Roles, expects: Expectations | None, trained_on: Collection[str]
) -> list[Hashable]:
    """A model that names its columns takes a vector as it is, and a saved default model as it was trained to."""
    if expects is not None and (expects.columns is not None or expects.takes_text):
        return []
    names = vector_columns.find(train.frame, skip=[*roles.named().values(), *roles.ignore, *roles.categories])
    embedded_as_text = () if train.vectors is None else train.vectors.columns
    names = [name for name in names if media.vector_name(name, 0) not in embedded_as_text]
    return [name for name in names if not trained_on or media.vector_name(name, 0) in trained_on]


def _array_features(sources: dict[str, Source], expects: Expectations | None) -> dict[str, Any]:
    arrays = {name: source.array for name, source in sources.items()}
    if any(array is None for array in arrays.values()):
        raise DataError("One of the training and test data is a table and one is arrays; use one form.")
    shapes = [array.shape[1:] for array in arrays.values()]
    if len(set(shapes)) > 1:
        raise DataError(f"Training rows have shape {shapes[0]} and test rows {shapes[1]}; make them equal.")
    if expects is not None and expects.width not in (None, shapes[0][0]):
        raise ModelError(
            f"The model takes {expects.width} features and X has {shapes[0][0]}; "
            "give the array that the model was fitted on, or its preprocessor."
        )
    return arrays


def choose(
    frame: pd.DataFrame, roles: Roles, expects: Expectations | None, *, trained_on: Collection[str]
) -> NamesAndNotices:
    """The columns that the model was fitted on if it knows their names, or else every column without a role.

    Ids are left out, unless a saved default model was `trained_on` them.
    """
    with_role = [*roles.named().values(), *roles.ignore]
    if expects is not None and expects.columns is not None:
        used = set(find_columns((name for name in expects.columns if name not in expects.unused), frame.columns))
        return expects.columns, _notices_of_used_roles(used, roles.label, with_role)

    names = [name for name in frame.columns if name not in with_role]
    if (picture := picture_column(frame[names])) is not None:
        if expects is not None:
            return [picture], []
        names = [name for name in names if name != picture_folders.name_column(frame)]
    if expects is not None and expects.takes_text:
        return _longest_text(frame[names])

    width = None if expects is None else expects.width
    notices = []
    for name in [name for name in names if name not in roles.categories]:
        model_needs_it = len(names) == width or str(name) in trained_on
        if not model_needs_it and is_like_id(frame[name]):
            names.remove(name)
            notices.append(Remark.notice("column", f"{name!r} looks like a row id, so it is not a feature."))
        elif is_named_id(name):
            fact = f"{name!r} is named like an id and is a feature; unless it is a quantity, "
            remedies = Remedy("ignore"), ", ", Remedy("group"), " or ", Remedy("categories")
            notices.append(Remark.notice("column", fact, *remedies, " to include it."))
    if not names:
        raise DataError("The training data has no columns besides the label; add at least one feature.")
    if width is not None and len(names) != width:
        raise ModelError(
            f"The model takes {width} unnamed features and the table has {len(names)} ({listing(names, 4)}); "
            "ignore the extra columns, or give the preprocessor that the model was fitted behind."
        )
    return names, notices


def _notices_of_used_roles(used: set[Hashable], label: Hashable, with_role: list[Hashable]) -> list[Remark]:
    """A column that the model uses stays a feature whatever its role, and so it cannot be the label."""
    if label in used:
        raise ModelError(
            f"The model takes {label!r} as a feature, so it cannot be the label; "
            "choose the column that the model predicts."
        )
    still_features = [name for name in with_role if name in used]
    if not still_features:
        return []
    return [Remark.notice("column", f"The model was fitted on {listing(still_features)}, so that stays a feature.")]


def _longest_text(frame: pd.DataFrame) -> NamesAndNotices:
    lengths = {name: column.head(500).str.len().mean() for name, column in frame.items() if is_text(column)}
    if not lengths:
        raise ModelError("The model takes texts, and the table has no column of them; give the raw texts.")
    longest = max(lengths, key=lambda name: lengths[name])
    if len(lengths) == 1:
        return [longest], []
    return [longest], [Remark.notice("column", f"Gave the model the texts in {longest!r}.")]


def select(
    frame: pd.DataFrame, names: list[Hashable], *, optional: frozenset[Hashable], data_name: str
) -> pd.DataFrame:
    """These columns, matched by name. An `optional` one that is absent comes back empty."""
    matches = dict(zip(names, find_columns(names, frame.columns), strict=True))
    missing = [name for name, column in matches.items() if column is None and name not in optional]
    if missing:
        noun = "feature" if len(missing) == 1 else "features"
        raise ModelError(
            f"The {data_name} lacks the {noun} {listing(missing)}; "
            "use a table with all the columns that the model takes."
        )
    present = {name: column for name, column in matches.items() if column is not None}
    return frame[list(present.values())].set_axis(list(present), axis=1).reindex(columns=names)


def refuse_infinite(features: Any, ids: pd.Index, data_name: str) -> None:
    if (cell := _first_infinite_cell(features)) is not None:
        position, column = cell
        raise DataError(
            f"Row {ids[position]} of the {data_name} is infinite in column {listing([column])}; "
            "correct or empty that cell."
        )


def _first_infinite_cell(features: Any) -> tuple[int, Hashable] | None:
    """Its row's position and its column, in a DataFrame, a sparse matrix or an array."""
    if isinstance(features, pd.DataFrame):
        for name, column in features.items():
            if column.dtype.kind == "f" and np.isinf(column).any():
                return int(np.isinf(column.to_numpy(float, na_value=np.nan)).argmax()), name
    elif sparse.issparse(features):
        cells = features.tocoo()
        infinite = np.flatnonzero(np.isinf(cells.data))
        if len(infinite):
            return cells.row[infinite[0]], cells.col[infinite[0]]
    elif features.dtype.kind == "f" and np.isinf(features).any():
        rows, columns = np.nonzero(np.isinf(features.reshape(len(features), -1)))
        return rows[0], columns[0]
    return None
