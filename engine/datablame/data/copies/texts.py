"""Texts that differ in their case, spacing or punctuation, or by a few words.

A text is its set of terms: its words, and its pairs of neighbouring words. MinHash (Broder, 1997) proposes the texts
that agree in a band of hashes, and two are alike if their sets have a Jaccard index of 0.6.

Many texts that are alike form a family. If most of them hold the family's common wording whole, that is a
template or a signature, and only what fills it can make two of them copies. Rewording, in contrast, falls anywhere.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from datablame.data.fingerprints import distinct_numbers, linked_sets
from datablame.data.media import SCRIPTS_WITHOUT_SPACES
from datablame.numerics.arrays import Array, blocks

FEW = 8
"""Up to this many texts that share some wording are taken for copies of one. More may have it from a template."""
_LEAST_OVERLAP = 0.6
"""What is left when one word in six is changed, since each is in three terms."""
_BANDS, _HASHES_IN_BAND = 24, 3
"""These propose a pair at that overlap 997 times in 1,000."""
_COMMON_WORDING = 0.75
"""The share of a family that holds a term of its common wording. Rewording one word in ten leaves a term in 81%."""
_LEAST_TERMS = 7
"""Those of four words. People write shorter texts alike without copying."""


class Texts:
    def __init__(self, texts: Sequence[str]) -> None:
        vectoriser = HashingVectorizer(
            token_pattern=rf"{SCRIPTS_WITHOUT_SPACES}|\w+",
            ngram_range=(1, 2),
            n_features=2**22,
            binary=True,
            norm=None,
            alternate_sign=False,
            dtype=np.float32,
        )
        self._terms = sparse.csr_array(vectoriser.transform(texts))
        self._sizes = np.diff(self._terms.indptr)
        self.wordings = distinct_numbers(self._terms)
        """A number for each text, which it shares with those that have the same terms."""

    def are_alike(self, first: Array, second: Array) -> Array:
        return _overlaps(self._terms, first, second) >= _LEAST_OVERLAP

    def outweigh(self, first: Array, second: Array, cells: float) -> Array:
        """Whether the terms that two texts share, less those that they do not, make four words for each cell."""
        overlaps = _overlaps(self._terms, first, second)
        either = (self._sizes[first] + self._sizes[second]) / (1 + overlaps)
        return np.asarray(either * (2 * overlaps - 1) >= _LEAST_TERMS * cells)

    def are_copies(self, first: Array, second: Array) -> Array:
        """For texts that are alike: whether they share more than a template or a stock phrase."""
        is_in_template, fillings, rare_terms = self._templates
        # One word that fills a gap makes three terms. Rewording costs a larger share of the rare terms than of all.
        shares_rare_terms = (np.diff(rare_terms.indptr)[first] >= 3) & (_overlaps(rare_terms, first, second) >= 0.4)
        is_filled_alike = shares_rare_terms & (_overlaps(fillings, first, second) >= _LEAST_OVERLAP)
        return np.asarray((self._sizes[first] >= _LEAST_TERMS) & (is_filled_alike | ~is_in_template[first]))

    def pairs(self, queries: Array, reference: Array) -> tuple[Array, Array]:
        """Each query with the first and the last reference text that agree with it in each band, if they are alike."""
        queries, reference = (rows[self._sizes[rows] > 0] for rows in (queries, reference))
        codes, count = [np.empty(0, np.intp)], len(self._sizes)
        for band in self._bands:
            hashes = pd.Index(band[reference])
            for kept in (~hashes.duplicated("first"), ~hashes.duplicated("last")):
                places = hashes[kept].get_indexer(band[queries])
                first, second = queries[places >= 0], reference[kept][places[places >= 0]]
                codes.append((first * count + second)[first != second])
        first, second = np.divmod(pd.unique(np.concatenate(codes)), count)
        is_alike = self.are_alike(first, second)
        return first[is_alike], second[is_alike]

    @cached_property
    def _bands(self) -> Array:
        terms, random = pd.util.hash_array(self._terms.indices.astype(np.uint64)), np.random.default_rng(0)
        bands, rows = np.zeros((_BANDS, len(self._sizes)), np.uint64), np.flatnonzero(self._sizes)
        for band in bands:
            for multiplier in random.integers(2**63, size=_HASHES_IN_BAND, dtype=np.uint64) | np.uint64(1):
                band[rows] += np.minimum.reduceat(terms * multiplier, self._terms.indptr[rows])
        return bands

    @cached_property
    def _templates(self) -> tuple[Array, sparse.csr_array, sparse.csr_array]:
        """A mask of the texts that follow a template, their terms beyond its wording, and those that few texts have."""
        distinct = np.unique(self.wordings, return_index=True)[1]
        families = linked_sets(*self.pairs(distinct, distinct), len(self.wordings))[distinct][self.wordings]
        rows, terms = self._terms.nonzero()
        is_counted = np.isin(np.arange(len(families)), distinct)
        family_sizes = np.bincount(families, is_counted)[families]
        family_terms = pd.factorize(families[rows].astype(np.int64) * self._terms.shape[1] + terms)[0]
        is_common = np.bincount(family_terms, is_counted[rows])[family_terms] >= _COMMON_WORDING * family_sizes[rows]
        common_rows = rows[is_common][~pd.Index(family_terms[is_common]).duplicated()]
        wording_sizes = np.bincount(families[common_rows], minlength=len(families))[families]
        holds_all = np.bincount(rows, is_common, len(families)) == wording_sizes
        is_in_template = (family_sizes > FEW) & (
            np.bincount(families, holds_all & is_counted)[families] > family_sizes / 2
        )

        def only(is_kept: Array) -> sparse.csr_array:
            return sparse.csr_array((np.ones(is_kept.sum()), (rows[is_kept], terms[is_kept])), self._terms.shape)

        return is_in_template, only(~is_common), only(np.bincount(terms, is_counted[rows])[terms] <= FEW)


def _overlaps(terms: sparse.csr_array, first: Array, second: Array) -> Array:
    """The Jaccard index of each pair of rows. That of two empty ones is 1."""
    sizes, shared = np.diff(terms.indptr), np.zeros(len(first))
    for part in blocks(len(first), int(sizes.mean()) + 1):
        shared[part] = np.ravel(terms[first[part]].multiply(terms[second[part]]).sum(axis=1))
    either = sizes[first] + sizes[second] - shared
    return np.asarray(np.divide(shared, either, out=np.ones(len(first)), where=either > 0))
