"""Encoders that need no download."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from datablame.data import pictures
from datablame.models.image_input import ImageInput
from datablame.numerics.arrays import Array
from datablame.progress import expect, track

_TEXT_WIDTH = 256
_SIDE = 28


def texts(cells: Sequence[str], seed: int) -> Array:
    """TF-IDF's leading components. A script that puts no spaces between words is cut into characters."""
    expect("Counting the words", 0.2 + 3e-4 * len(cells))
    vectoriser = TfidfVectorizer(
        token_pattern=r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u9fff]+|[^\w\s]|^$",
        sublinear_tf=True,
        max_features=100_000,
        dtype=np.float32,
    )
    counts = vectoriser.fit_transform([cell.strip() for cell in cells])
    if min(counts.shape) <= _TEXT_WIDTH:
        return np.asarray(
            counts.toarray() if counts.shape[1] <= _TEXT_WIDTH else counts @ np.linalg.svd(counts.toarray(), False)[2].T
        )
    return np.asarray(normalize(TruncatedSVD(_TEXT_WIDTH, random_state=seed).fit_transform(counts)))


def pixels(cells: Sequence[Any]) -> Array:
    is_grey = all(pictures.opened(cell).mode == "L" for cell in cells[:200])
    how = ImageInput(_SIDE if is_grey else 20)
    parts = track(range(0, len(cells), 500), "Reading the pixels", 3e-4 * len(cells))
    found = [
        np.stack([how.pixels(cell, 1 if is_grey else 3).ravel() for cell in cells[start : start + 500]])
        for start in parts
    ]
    return np.concatenate(found).astype(np.float32)
