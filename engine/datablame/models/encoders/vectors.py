"""A study's texts and pictures as columns of numbers. No label has a part in them."""

import os
import time
from collections.abc import Hashable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from datablame.data import media
from datablame.data.media import Medium
from datablame.data.rows import Dataset, Rows
from datablame.errors import ModelError
from datablame.models.encoders import plain, pretrained
from datablame.numerics.arrays import Array
from datablame.store.cache import Cache

NO_ENCODER = "none"
_VARIANCE = 25.0
"""In all, so that a text or a picture weighs as much as 25 standardised columns."""
_PLAIN = {"text": "word counts (TF-IDF)", "picture": "raw pixels"}


def compute(
    data: Dataset, parts: Sequence[Rows], encoder: str | None, device: object, seed: int
) -> tuple[list[pd.DataFrame], list[str]]:
    """For each part, its vectors by the rows' origins; and sentences that say how they were made."""
    encoder = encoder or os.environ.get("DATABLAME_ENCODER") or None
    # The head's Hessian grows with the square of the width times the classes.
    width = int(np.clip(2000 // max(len(data.classes), 1), 64, 384))
    columns, notes = dict[str, Array](), []
    for name, medium in data.media.items():
        cells = [cell for rows in parts for cell in _cells(rows, name, medium)]
        # One named encoder cannot serve both kinds, so beside pictures, texts get the default.
        named = (
            encoder if encoder == NO_ENCODER or medium == "picture" or "picture" not in data.media.values() else None
        )
        found = _embedded(cells, medium, named, device, width, seed)
        columns |= {media.vector_name(name, position): column for position, column in enumerate(found["x"].T)}
        notes.append(f"The {medium}s{f' in {name!r}' * (medium == 'text')} are {found['how']}.")
    frame, ends = pd.DataFrame(columns), np.cumsum([len(rows) for rows in parts])
    return [
        frame.iloc[end - len(rows) : end].set_axis(rows.origins) for rows, end in zip(parts, ends, strict=True)
    ], notes


def attached(data: Dataset, train: pd.DataFrame, test: pd.DataFrame | None) -> Dataset:
    """The same rows with vectors in place of their texts and pictures. Vectors go row for row with each source."""

    def changed(rows: Rows, vectors: pd.DataFrame) -> Rows:
        own = vectors.iloc[rows.origins].set_axis(rows.ids)
        if isinstance(rows.features, pd.DataFrame):
            own = pd.concat([rows.features.drop(columns=list(data.media)), own], axis=1)
        return replace(rows, features=own)

    given = changed(data.labelled, train)
    fitted = given if data.train is data.labelled else changed(data.train, train)
    targets = changed(data.targets, train if test is None else test) if data.has_test else fitted
    return replace(data, labelled=given, train=fitted, targets=targets)


def _cells(rows: Rows, name: Hashable, medium: Medium) -> list[Any]:
    column = rows.features[name] if isinstance(rows.features, pd.DataFrame) else rows.features
    return list(column.fillna("").astype("str") if medium == "text" else column)


def _embedded(
    cells: list[Any], medium: Medium, named: str | None, device: object, width: int, seed: int
) -> dict[str, Array]:
    cache, name = Cache("vectors").within(cells, width, seed), named or pretrained.DEFAULTS[medium]

    def without_download(why: str) -> dict[str, Any]:
        found = plain.texts(cells, seed) if medium == "text" else plain.pixels(cells)
        return {
            "x": _reduced(found, width if medium == "text" else min(width, 100), seed),
            "how": f"represented by {_PLAIN[medium]}{why}",
        }

    if named == NO_ENCODER:
        return cache.remember(NO_ENCODER, lambda: without_download(""))
    if named is None and find_spec("transformers") is None:
        return cache.remember(
            "no extra",
            lambda: without_download("; install datablame[encoders] for a pretrained encoder, which does better"),
        )
    encoder, offline = pretrained.Pretrained(name, medium, device), ("offline", time.time() // 3600)
    if named is None and not cache.has(encoder.key) and (found := cache.get(offline)) is not None:
        return found  # The hub is asked again after an hour.
    try:
        return cache.remember(
            encoder.key, lambda: {"x": _reduced(encoder.embed(cells), width, seed), "how": f"embedded by {name}"}
        )
    except ModelError:
        if named is not None:
            raise
        return cache.put(offline, without_download(f", because the pretrained encoder {name} could not be loaded"))


def _reduced(vectors: Array, width: int, seed: int) -> Array:
    if vectors.shape[1] > width:
        sample = vectors[:: len(vectors) // 10_000 + 1]
        vectors = PCA(min(width, len(sample) - 1), random_state=seed).fit(sample).transform(vectors)
    vectors = vectors - vectors.mean(axis=0)
    return np.asarray(vectors * np.sqrt(_VARIANCE / (vectors.var(axis=0).sum() or 1)), np.float32)
