"""A flat map on which similar rows lie close: t-SNE of a seeded sample, with the other rows put among their nearest."""

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors

from datablame.context.study_context import StudyContext
from datablame.numerics.arrays import Array, blocks
from datablame.progress import expect, track

LANDMARKS = 2000
"""t-SNE takes a few seconds for this many rows."""
_WIDTH = 30
"""Principal components. Fewer dimensions make t-SNE's search for neighbours quicker and less noisy."""


def row_map(context: StudyContext) -> pd.DataFrame:
    """`x` and `y` by training row id."""
    train = context.embedded_rows.train
    entry = context.cache.remember(
        ("map", context.encoding_notes), lambda: {"xy": _coordinates(context.points.embed(train), context.seed)}
    )
    return pd.DataFrame(entry["xy"], train.ids, ["x", "y"])


def _coordinates(points: Array, seed: int) -> Array:
    random, count = np.random.default_rng(seed), len(points)
    sample = random.permutation(count)[:LANDMARKS]
    if points.shape[1] <= 2 or not points[sample].std(axis=0).any():
        return np.asarray(np.c_[points, random.normal(size=count)][:, :2])
    expect("Drawing the map")
    reducer = PCA(min(_WIDTH, *points[sample].shape), random_state=seed).fit(points[sample])
    landmarks = reducer.transform(points[sample])
    # The coarsest angle and few steps halve the time, and keep neighbours as well to three digits.
    tsne = TSNE(perplexity=min(30, len(sample) / 4), max_iter=400, angle=1, random_state=seed)
    placed = tsne.fit_transform(landmarks)
    found = np.empty((count, 2))
    if count > LANDMARKS:
        search = NearestNeighbors(n_neighbors=5, algorithm="brute").fit(landmarks)
        for rows in track(blocks(count, 50), "Placing the other rows"):
            # A median cannot fall in the gap between two clusters, as a mean can.
            found[rows] = np.median(
                placed[search.kneighbors(reducer.transform(points[rows]), return_distance=False)], axis=1
            )
        found += random.normal(0, 0.015 * placed.std(), found.shape)
    found[sample] = placed
    return found
