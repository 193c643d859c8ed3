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
from datablame.data.vector_columns import TOTAL_VARIANCE
from datablame.errors import ModelError
from datablame.models.encoders import offline, pretrained
from datablame.numerics.arrays import Array
from datablame.pandas_versions import TEXT
from datablame.progress import expect
from datablame.store.cache import Cache

NO_ENCODER = "none"
_OFFLINE_NAMES = {"text": "word counts (TF-IDF)", "picture": "raw pixels"}


def compute(
    data: Dataset, parts: Sequence[Rows], encoder: str | None, device: object, seed: int
) -> tuple[list[pd.DataFrame], list[str]]:
    """For each part, its vectors by the rows' origins; and sentences that say how they were made."""
    encoder = encoder or os.environ.get("DATABLAME_ENCODER") or None
    # The head's Hessian grows with the square of the width times the classes.
    width = int(np.clip(2000 // max(len(data.classes), 1), 64, 384))
    columns: dict[str, Array] = {}
    notes = []
    for name, medium in data.media.items():
        cells = [cell for rows in parts for cell in _cells(rows, name, medium)]
        # One named encoder cannot serve both kinds, so beside pictures, texts get the default.
        is_text_beside_pictures = medium == "text" and "picture" in data.media.values()
        chosen = None if is_text_beside_pictures and encoder != NO_ENCODER else encoder
        embedded = _embed(cells, medium, chosen=chosen, device=device, width=width, seed=seed)
        for position, column in enumerate(embedded["x"].T):
            columns[media.vector_name(name, position)] = column
        subject = f"The texts in {name!r}" if medium == "text" else "The pictures"
        notes.append(f"{subject} are {embedded['how']}.")
    frame = pd.DataFrame(columns)
    ends = np.cumsum([len(rows) for rows in parts])
    tables = [frame.iloc[end - len(rows) : end].set_axis(rows.origins) for rows, end in zip(parts, ends, strict=True)]
    return tables, notes


def attached(data: Dataset, train: pd.DataFrame, test: pd.DataFrame | None) -> Dataset:
    """The same rows with vectors in place of their texts and pictures. Vectors go row for row with each source."""

    def with_vectors(rows: Rows, vectors: pd.DataFrame) -> Rows:
        features = vectors.iloc[rows.origins].set_axis(rows.ids)
        if isinstance(rows.features, pd.DataFrame):
            features = pd.concat([rows.features.drop(columns=list(data.media)), features], axis=1)
        return replace(rows, features=features)

    labelled = with_vectors(data.labelled, train)
    train_rows = labelled if data.train is data.labelled else with_vectors(data.train, train)
    targets = with_vectors(data.targets, train if test is None else test) if data.has_test else train_rows
    return replace(data, labelled=labelled, train=train_rows, targets=targets)


def _cells(rows: Rows, name: Hashable, medium: Medium) -> list[Any]:
    column = rows.features[name] if isinstance(rows.features, pd.DataFrame) else rows.features
    return list(column.fillna("").astype(TEXT) if medium == "text" else column)


def _embed(
    cells: list[Any], medium: Medium, *, chosen: str | None, device: object, width: int, seed: int
) -> dict[str, Array]:
    """The vectors under "x" and how they were made under "how". Only the default encoder may fall back."""
    cache = Cache("vectors").within(cells, width, seed)

    def without_download(reason: str) -> dict[str, Any]:
        if medium == "text":
            vectors = _reduced(offline.texts(cells, seed), width, seed)
        else:
            vectors = _reduced(offline.pixels(cells), min(width, 100), seed)
        return {"x": vectors, "how": f"represented by {_OFFLINE_NAMES[medium]}{reason}"}

    if chosen == NO_ENCODER:
        return cache.remember(NO_ENCODER, lambda: without_download(""))
    if chosen is None and find_spec("transformers") is None:
        advice = "; install datablame[encoders] for a pretrained encoder, which does better"
        return cache.remember("no extra", lambda: without_download(advice))
    name = chosen or pretrained.DEFAULTS[medium]
    encoder = pretrained.Pretrained(name, medium, device)

    def with_download() -> dict[str, Any]:
        expect("Loading the encoder", 5.0)
        if chosen is not None or medium != "text" or encoder.can_read(cells):
            return {"x": _reduced(encoder.embed(cells), width, seed), "how": f"embedded by {name}"}
        # Character n-grams beside it would learn a keyword rule's wrong labels, and so hide them from the audit.
        vectors = pretrained.Pretrained(pretrained.MULTILINGUAL, medium, device).embed(cells)
        how = f"embedded by {pretrained.MULTILINGUAL}, since they do not look English"
        return {"x": _reduced(vectors, width, seed), "how": how}

    key, fallback_key = (encoder.key, chosen), ("offline", time.time() // 3600)  # The hub is asked again each hour.
    if chosen is None and not cache.has(key) and (fallback := cache.get(fallback_key)) is not None:
        return fallback
    try:
        return cache.remember(key, with_download)
    except ModelError:
        if chosen is not None:
            raise
        return cache.put(fallback_key, without_download(", because the pretrained encoder could not be loaded"))


def _reduced(vectors: Array, width: int, seed: int) -> Array:
    if vectors.shape[1] > width:
        sample = vectors[:: len(vectors) // 10_000 + 1]
        vectors = PCA(min(width, len(sample) - 1), random_state=seed).fit(sample).transform(vectors)
    vectors = vectors - vectors.mean(axis=0)
    return np.asarray(vectors * np.sqrt(TOTAL_VARIANCE / (vectors.var(axis=0).sum() or 1)), np.float32)
