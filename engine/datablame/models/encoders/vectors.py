"""A study's texts and pictures as columns of numbers. No label has a part in them."""

import os
import time
from collections.abc import Hashable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from datablame.data import media, pictures
from datablame.data.media import Medium
from datablame.data.rows import Dataset, Rows
from datablame.data.vector_columns import TOTAL_VARIANCE
from datablame.errors import ModelError
from datablame.models.encoders import pretrained
from datablame.models.image_input import ImageInput
from datablame.numerics.arrays import Array
from datablame.pandas_versions import TEXT
from datablame.progress import expect, track
from datablame.store.cache import Cache

NO_ENCODER = "none"
_OFFLINE_NAMES = {"text": "word counts (TF-IDF)", "picture": "raw pixels"}
_TEXT_WIDTH = 256
"""Components that are kept of the word counts: about as many as a small pretrained encoder has."""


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
            vectors = _reduced(_word_counts(cells, seed), width, seed)
        else:
            vectors = _reduced(_thumbnails(cells), min(width, 100), seed)
        return {"x": vectors, "how": f"represented by {_OFFLINE_NAMES[medium]}{reason}"}

    if chosen == NO_ENCODER:
        return cache.remember(NO_ENCODER, lambda: without_download(""))
    if chosen is None and find_spec("transformers") is None:
        advice = "; install datablame[encoders] for a pretrained encoder, which does better"
        return cache.remember("no extra", lambda: without_download(advice))
    name = chosen or pretrained.DEFAULTS[medium]
    encoder = pretrained.Pretrained(name, medium, device)

    def with_download() -> dict[str, Any]:
        expect("Loading the encoder")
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


def _word_counts(cells: Sequence[str], seed: int) -> Array:
    """TF-IDF's leading components. A script that puts no spaces between words is cut into characters."""
    expect("Counting the words", 0.2 + 3e-4 * len(cells))
    vectoriser = TfidfVectorizer(
        token_pattern=r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u9fff]+|[^\w\s]|^$",
        sublinear_tf=True,
        max_features=100_000,
        dtype=np.float32,
    )
    counts = vectoriser.fit_transform([cell.strip() for cell in cells])
    if counts.shape[1] <= _TEXT_WIDTH:
        return np.asarray(counts.toarray())
    if counts.shape[0] <= _TEXT_WIDTH:
        _, _, components = np.linalg.svd(counts.toarray(), full_matrices=False)
        return np.asarray(counts @ components.T)
    return np.asarray(normalize(TruncatedSVD(_TEXT_WIDTH, random_state=seed).fit_transform(counts)))


def _thumbnails(cells: Sequence[Any]) -> Array:
    """Each picture as about a thousand numbers, (pictures, pixels times channels)."""
    is_grey = all(pictures.opened(cell).mode == "L" for cell in cells[:200])
    thumbnail, channels = (ImageInput(28), 1) if is_grey else (ImageInput(20), 3)
    rows = []
    for start in track(range(0, len(cells), 500), "Reading the pixels"):
        rows += [thumbnail.pixels(cell, channels).ravel() for cell in cells[start : start + 500]]
    return np.stack(rows).astype(np.float32)
