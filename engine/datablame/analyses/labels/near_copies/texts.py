"""Texts that differ in their case, spacing or punctuation, or by a few words.

A text is its set of words and of pairs of neighbouring words. MinHash (Broder, 1997) proposes the texts that agree in
a band of hashes, and a pair counts if its sets have a Jaccard index of 0.6. Words that most texts have, as in a
signature or a template, are left out.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from datablame.data.media import SCRIPTS_WITHOUT_SPACES
from datablame.numerics.arrays import Array, blocks

_LEAST_OVERLAP = 0.6
_BANDS, _HASHES_IN_BAND = 24, 3
"""These propose a pair at that overlap 997 times in 1,000."""
_MOST_SHARE_OF_TEXTS = 0.5
_LEAST_TEXTS_FOR_SHARES = 50


def pairs(texts: Sequence[str]) -> Array:
    sets = _term_sets(texts)
    rows = np.flatnonzero(np.diff(sets.indptr))
    sets = sets[rows]
    if not len(rows):
        return np.empty((0, 2), np.intp)
    candidates, sizes = _candidates(sets), np.diff(sets.indptr)
    found = [np.empty((0, 2), np.intp)]
    for part in blocks(len(candidates), int(sizes.mean()) + 1):
        first, second = candidates[part].T
        shared = np.ravel(sets[first].multiply(sets[second]).sum(axis=1))
        found.append(candidates[part][shared >= _LEAST_OVERLAP * (sizes[first] + sizes[second] - shared)])
    return np.asarray(rows[np.concatenate(found)])


def _term_sets(texts: Sequence[str]) -> sparse.csr_array:
    word = rf"{SCRIPTS_WITHOUT_SPACES}|\w+"
    vectoriser = HashingVectorizer(
        token_pattern=word, ngram_range=(1, 2), n_features=2**22, binary=True, norm=None, alternate_sign=False
    )
    sets = sparse.csr_array(vectoriser.transform(texts))
    if len(texts) >= _LEAST_TEXTS_FOR_SHARES:
        sets.data[np.bincount(sets.indices)[sets.indices] > _MOST_SHARE_OF_TEXTS * len(texts)] = 0
        sets.eliminate_zeros()
    return sets


def _candidates(sets: sparse.csr_array) -> Array:
    """Within the texts that agree in a band, each with the next."""
    terms, random = pd.util.hash_array(sets.indices.astype(np.uint64)), np.random.default_rng(0)
    count, codes = sets.shape[0], []
    for _ in range(_BANDS):
        band = np.zeros(count, np.uint64)
        for multiplier in random.integers(2**63, size=_HASHES_IN_BAND, dtype=np.uint64) | np.uint64(1):
            band += np.minimum.reduceat(terms * multiplier, sets.indptr[:-1])
        order = np.argsort(band, kind="stable")
        agrees = band[order[1:]] == band[order[:-1]]
        codes.append(order[:-1][agrees] * count + order[1:][agrees])
    return np.column_stack(np.divmod(np.unique(np.concatenate(codes)), count))
