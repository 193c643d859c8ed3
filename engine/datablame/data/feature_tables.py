"""The features of the training and test data, in the form that the model takes."""

from collections.abc import Collection, Hashable
from typing import Any

import pandas as pd

from datablame.data import feature_cleaning, feature_columns, media, text_columns, vector_columns
from datablame.data.column_roles import Roles
from datablame.data.io import encodings
from datablame.data.io.source import TRAIN, Source
from datablame.data.rows import Expectations
from datablame.errors import DataError, ModelError


def build(
    sources: dict[str, Source],
    tables: dict[str, pd.DataFrame],
    *,
    roles: Roles,
    expects: Expectations | None,
    trained_on: Collection[str],
) -> tuple[dict[str, Any], list[str]]:
    """Each source's features, by the row ids of its table; and notices."""
    embeddings = {name: source.embeddings for name, source in sources.items() if source.embeddings is not None}
    if embeddings:
        features = {name: frame.set_axis(tables[name].index) for name, frame in embeddings.items()}
        return vector_columns.rescaled(features), []
    if expects is not None and expects.has_tokenizer:
        frames = {name: source.frame.set_axis(tables[name].index) for name, source in sources.items()}
        return text_columns.features(frames, roles, writes=expects.task == "generation")
    if expects is not None and expects.columns is None and encodings.IDS in sources[TRAIN].frame:
        raise ModelError("The rows are a tokenizer's encodings; give that tokenizer too, with a Hugging Face model.")
    if any(source.array is not None for source in sources.values()):
        return _array_features(sources, expects), []

    vectors = _vectors_to_expand(sources[TRAIN], roles=roles, expects=expects, trained_on=trained_on)
    frames = {name: vector_columns.expanded(source.frame, vectors, name) for name, source in sources.items()}
    names, notices = feature_columns.choose(frames[TRAIN], roles, expects, trained_on=trained_on)
    optional = frozenset() if expects is None else expects.unused
    features = {
        name: feature_columns.select(frame, names, optional=optional, data_name=name).set_axis(tables[name].index)
        for name, frame in frames.items()
    }
    if expects is None:
        features, assumed = feature_cleaning.for_default_model(features, roles.categories)
        return vector_columns.rescaled(features) if vectors else features, notices + assumed
    for name, source in sources.items():
        if source.file is not None:
            features[name], respelled = feature_cleaning.for_fitted_model(features[name], expects, name)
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
