"""Pairs of rows that are alike, each with the chance that it is a coincidence, without comparing all pairs."""

from collections.abc import Hashable, Mapping
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from datablame.data import pictures
from datablame.data.column_roles import is_like_id
from datablame.data.copies.pictures import Pictures
from datablame.data.copies.tables import Table
from datablame.data.copies.texts import FEW, Texts
from datablame.data.dates import DATE
from datablame.data.fingerprints import distinct_numbers, fingerprints, linked_sets
from datablame.data.media import Medium
from datablame.data.rows import take
from datablame.numerics.arrays import Array

FALSE_ALARMS = 0.01
"""The share of data sets without copies in which one test may find some."""
RARE = 0.01
"""A row that is less likely than this to have a match by chance owes all its matches to copying."""


class Likeness(Protocol):
    """What makes distinct rows of one kind alike. All arguments but `counts` are positions among those rows."""

    def pairs(self, queries: Array, reference: Array) -> tuple[Array, Array]:
        """Each query with a few of the other rows of the reference that are like it."""

    def are_equal(self, first: Array, second: Array) -> Array:
        """Whether rows that are alike differ only in spelling or precision."""

    def chances(self, first: Array, second: Array, counts: Array) -> Array:
        """How likely the first is to have such a match by chance, if each row is `counts` times in the reference."""


class Search:
    """Identical rows are searched as one. Rows go by their picture, or else their texts, or else all their cells."""

    def __init__(self, features: Any, media: Mapping[Hashable, Medium]) -> None:
        self.numbers = distinct_numbers(features)
        """For each row, the number of its distinct row."""
        distinct = np.flatnonzero(~pd.Index(self.numbers).duplicated())
        self.count = len(distinct)
        self.likeness = _likeness(features if self.count == len(self.numbers) else take(features, distinct), media)

    def counts(self, rows: Array) -> Array:
        return np.bincount(self.numbers[rows], minlength=self.count)

    def pairs(self, queries: Array, reference: Array) -> tuple[Array, Array]:
        """For rows at these positions: a query's position, and the number of a distinct reference row like it."""
        counts, numbers = self.counts(reference), self.numbers[queries]
        first, second = self.likeness.pairs(pd.unique(numbers), np.flatnonzero(counts))
        has_twin = counts[numbers] > np.isin(queries, reference)
        if not len(first):
            return queries[has_twin], numbers[has_twin]
        near = pd.DataFrame({"query": queries, "first": numbers}).merge(pd.DataFrame({"first": first, "to": second}))
        return np.r_[queries[has_twin], near["query"]], np.r_[numbers[has_twin], near["to"]]

    def chances(self, queries: Array, others: Array, reference: Array) -> Array:
        """For what `pairs` gave."""
        places, codes = pd.factorize(self.numbers[queries] * self.count + others)
        if not len(codes):
            return np.empty(0)
        chances = self.likeness.chances(codes // self.count, codes % self.count, self.counts(reference))
        return np.asarray(chances[places])


def sets(features: Any, media: Mapping[Hashable, Medium]) -> dict[str, Any]:
    """As a cache entry: `sets` numbers the rows so that copies share a number, and `by chance` is as in `Duplicates`.

    Rows that are equal are in one set even by chance, and rows that are merely near only beyond it.
    """
    search, everyone = Search(features, media), np.arange(features.shape[0])
    rows, others = search.pairs(everyone, everyone)
    chances = search.chances(rows, others, everyone)
    is_copy = chances <= most_chance(pd.Series(chances).groupby(rows).min().to_numpy(), len(everyone))
    is_equal = search.likeness.are_equal(search.numbers[rows], others)
    linked = linked_sets(search.numbers[rows[is_copy | is_equal]], others[is_copy | is_equal], search.count)
    by_chance = (is_equal & (chances > RARE)).sum() > (is_copy & (chances <= RARE)).sum()
    return {"sets": linked[search.numbers], "by chance": by_chance}


def most_chance(chances: Array, row_count: int) -> float:
    """The chance up to which a pair is a copy, given each matched row's lowest. Negative if none is one.

    The test of Benjamini and Hochberg (1995) says whether there are any. The share of the rows that it finds is then
    how likely a row is to be a copy, and a pair is one if it is less likely than that to be a coincidence.
    """
    shares = np.arange(1, len(chances) + 1) / row_count
    return float(shares[np.sort(chances) <= FALSE_ALARMS * shares].max(initial=-1))


def _likeness(features: Any, media: Mapping[Hashable, Medium]) -> Likeness:
    if sparse.issparse(features):
        return _OnlyIdentical()
    if pictures.are_in(features, flat=True):
        return Pictures(features)
    if not isinstance(features, pd.DataFrame):
        features = pd.DataFrame(np.reshape(np.asarray(features), (len(features), -1)))
    columns = {medium: [name for name in features if media.get(name) == medium] for medium in ("picture", "text")}
    if columns["picture"]:
        return Pictures(features[columns["picture"][0]].tolist())
    return _TableWithTexts(features, columns["text"]) if columns["text"] else Table(features.infer_objects())


class _OnlyIdentical:
    def pairs(self, queries: Array, reference: Array) -> tuple[Array, Array]:
        return queries[:0], reference[:0]

    def are_equal(self, first: Array, second: Array) -> Array:
        return np.ones(len(first), bool)

    def chances(self, first: Array, second: Array, counts: Array) -> Array:
        return np.ones(len(first))


class _TableWithTexts:
    """Rows are copies if all their texts are alike, the longest is no stock text, and their other cells bear that out.

    A text that outweighs those cells may differ in one of them, or in half as many as separate rows do. A shorter one
    is a name, a title or an address, which separate cases share, so all must agree. Ids and times have no say, since a
    repost has new ones. Any other pair goes by all its cells, as in a table without texts.
    """

    def __init__(self, features: pd.DataFrame, names: list[Hashable]) -> None:
        columns = [features[name].astype(object).fillna("").map(str) for name in names]
        columns.sort(key=lambda column: -column.str.len().sum())
        self._texts = [Texts(column.tolist()) for column in columns]
        others = features.drop(columns=names).infer_objects().reset_index(drop=True)
        wordings = pd.DataFrame(np.column_stack([texts.wordings for texts in self._texts]))
        self._table = Table(pd.concat([others, wordings.astype("category")], axis=1, ignore_index=True))
        records = pd.Series(fingerprints(others)).groupby(fingerprints(wordings)).transform("nunique")
        self._is_stock = records.to_numpy() > FEW
        self._cells = Table(others.loc[:, [not _is_stamp(column) for _, column in others.items()]])
        random_pairs = np.random.default_rng(0).integers(len(others), size=(2, 1000))
        self._usually_unlike = max(float(self._cells.unlike_cells(*random_pairs).mean()), 1)

    def pairs(self, queries: Array, reference: Array) -> tuple[Array, Array]:
        first, second = self._texts[0].pairs(queries, reference)
        by_text = np.array([first, second])[:, self._are_copies(first, second)]
        first, second = np.unique(np.c_[by_text, np.array(self._table.pairs(queries, reference))], axis=1)
        return first, second

    def are_equal(self, first: Array, second: Array) -> Array:
        same_texts = np.all([texts.wordings[first] == texts.wordings[second] for texts in self._texts], axis=0)
        return np.asarray(same_texts & self._table.are_equal(first, second))

    def chances(self, first: Array, second: Array, counts: Array) -> Array:
        chances, rest = np.zeros(len(first)), ~self._are_copies(first, second)
        chances[rest] = self._table.chances(first[rest], second[rest], counts)
        return chances

    def _are_copies(self, first: Array, second: Array) -> Array:
        are_copies = ~self._is_stock[first] & ~self._is_stock[second]
        for texts in self._texts[1:]:
            are_copies &= texts.are_alike(first, second)
        most_unlike = self._texts[0].outweigh(first, second, self._usually_unlike) * max(self._usually_unlike / 2, 1)
        are_copies &= self._cells.unlike_cells(first, second) <= most_unlike
        return np.asarray(are_copies & self._texts[0].are_copies(first, second)) if len(first) else are_copies


def _is_stamp(column: pd.Series) -> bool:
    """Whether it holds ids or times. Numbers that all have ten digits or more are keys, or seconds since 1970."""
    if column.dtype.kind in "iuf":
        return bool((column.dropna() >= 1e9).all()) or is_like_id(column)
    return all(DATE.fullmatch(str(cell)) for cell in column.dropna().head(20)) or is_like_id(column)
