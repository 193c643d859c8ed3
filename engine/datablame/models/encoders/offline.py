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
_GREY_SIDE = 28
_COLOUR_SIDE = 20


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
    if counts.shape[1] <= _TEXT_WIDTH:
        return np.asarray(counts.toarray())
    if counts.shape[0] <= _TEXT_WIDTH:
        _, _, components = np.linalg.svd(counts.toarray(), full_matrices=False)
        return np.asarray(counts @ components.T)
    return np.asarray(normalize(TruncatedSVD(_TEXT_WIDTH, random_state=seed).fit_transform(counts)))


def pixels(cells: Sequence[Any]) -> Array:
    """Each picture as a thumbnail, (pictures, pixels times channels)."""
    is_grey = all(pictures.opened(cell).mode == "L" for cell in cells[:200])
    thumbnail, channels = (ImageInput(_GREY_SIDE), 1) if is_grey else (ImageInput(_COLOUR_SIDE), 3)
    rows = []
    for start in track(range(0, len(cells), 500), "Reading the pixels", 3e-4 * len(cells)):
        rows += [thumbnail.pixels(cell, channels).ravel() for cell in cells[start : start + 500]]
    return np.stack(rows).astype(np.float32)
