"""Which rows of an old version of the data are which rows of a new one.

Rows go by their content: first those with the same cells, then those that differ in one cell, or that kept an id in
data whose ids turn out to be stable. Ids that the user named come first, unless they only count the rows, and so shift
when one is removed: the matching that needs fewer changes wins. The same goes for a feature that counts the rows.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from datablame.data.column_warnings import is_row_number
from datablame.data.fingerprints import combined, fingerprints
from datablame.data.rows import Rows
from datablame.data.text_cells import normalise
from datablame.errors import DataError, listing
from datablame.numerics.arrays import Array

KINDS = ("added", "removed", "relabelled", "edited")
_MAX_COMPARED_COLUMNS = 300
"""Wider rows are pixels or embeddings, whose single cells nobody edits."""
_STABLE_SHARE = 0.95
"""Ids last if this share of the matched rows kept theirs. Those of a row counter shift after a removed row."""
_DISTINCT_SHARE = 0.95
"""Two rows with one id are one row if they agree in more cells than this share of strangers do."""
_BEYOND_CHANCE = 20
"""Rows that differ in one cell are paired only while at most one pair in this many would be chance."""
_ROUNDING = 2e-6
"""Numbers this close, for their size or their column's spread, are the same one saved in another way."""


@dataclass(frozen=True, eq=False)
class Matching:
    """An entry for each row that is not the same in both versions. The removed ones come last."""

    old: Array
    new: Array
    """Both are positions, or -1 where the version lacks the row."""
    kinds: Array
    cells: dict[Hashable, pd.DataFrame]
    """By column, the one with the most changes first: the `old` and `new` cell of each entry that differs in it."""
    note: str


@dataclass(frozen=True, eq=False)
class _Column:
    name: Hashable
    old: pd.Series
    new: pd.Series
    hashes: Array
    """Of both versions' cells, the old ones first."""

    @classmethod
    def of(cls, name: Hashable, old: Any, new: Any) -> "_Column":
        old, new = pd.Series(old), pd.Series(new)
        return cls(name, old, new, _hashes(old, new))

    def changes(self, old: Array, new: Array) -> pd.DataFrame:
        """For a `Matching`'s positions."""
        entries = np.flatnonzero((old >= 0) & (new >= 0) & (self.hashes[old] != self.hashes[len(self.old) + new]))
        return pd.DataFrame({"old": self.old.array[old[entries]], "new": self.new.array[new[entries]]}, entries)


def match(old: Rows, new: Rows, *, has_ids: bool) -> Matching:
    matchings = [_match(old, new, by_id=by_id) for by_id in ((True, False) if has_ids else (False,))]
    if counters := _counters(old.features, new.features):
        old, new = (replace(rows, features=rows.features.drop(columns=counters)) for rows in (old, new))
        rest = match(old, new, has_ids=has_ids)
        matchings.append(replace(rest, note=f"{rest.note} {listing(counters)} counts the rows, and was not compared."))
    return min(matchings, key=lambda matching: len(matching.kinds))


def _counters(old: Any, new: Any) -> list[Hashable]:
    """The features that count the rows of both versions, if there are others to go by."""
    if not isinstance(old, pd.DataFrame) or not isinstance(new, pd.DataFrame):
        return []
    names = [name for name in new if all(is_row_number(side[name], side[name].head(100)) for side in (old, new))]
    return names if len(names) < new.shape[1] else []


def _match(old: Rows, new: Rows, *, by_id: bool) -> Matching:
    columns = _feature_columns(old.features, new.features)
    label = _Column.of(new.table.columns[0], *(rows.target_type.decode(rows.labels) for rows in (old, new)))
    weight = _Column.of("(weight)", old.weights, new.weights)
    # Each column is salted, so that the same cell differs between columns.
    cells = np.array([pd.util.hash_array(column.hashes + np.uint64(salt)) for salt, column in enumerate(columns)])
    ids = pd.util.hash_array(np.array([str(row_id).removesuffix(".0") for row_id in (*old.ids, *new.ids)], object))
    features, labels = cells.sum(axis=0), label.hashes
    pairs = _Pairs(len(old), len(new))
    if by_id:
        pairs.join(ids)
        note = "Rows were matched by their ids."
    else:
        others = _other_cells(old, new)
        whole = combined(combined(features, others), labels)
        for keys in (combined(whole, ids), whole, combined(features, labels), combined(features, others), features):
            pairs.join(keys)
        _join_edited(pairs, cells, ids)
        note = "Rows were matched by their content, since they have no ids that last from one version to the next."

    partners, of_new = pairs.partner[len(old) :], np.arange(len(old), len(ids))
    is_edited = (features[partners] != features[of_new]) | (weight.hashes[partners] != weight.hashes[of_new])
    kinds = np.select(
        [partners < 0, is_edited, labels[partners] != labels[of_new]], ["added", "edited", "relabelled"], ""
    )
    changed, removed = np.flatnonzero(kinds), np.flatnonzero(pairs.partner[: len(old)] < 0)
    entries = np.r_[partners[changed], removed], np.r_[changed, np.full(len(removed), -1)]
    changes = {column.name: column.changes(*entries) for column in (*columns, label, weight)}
    return Matching(
        *entries,
        kinds=np.array([*kinds[changed].tolist(), *["removed"] * len(removed)], object),
        cells={name: one for name, one in sorted(changes.items(), key=lambda item: -len(item[1])) if len(one)},
        note=note,
    )


class _Pairs:
    """Rows are numbered through both versions, the old one first."""

    def __init__(self, old_count: int, new_count: int) -> None:
        self.partner = np.full(old_count + new_count, -1)
        self.is_old = np.arange(old_count + new_count) < old_count

    def proposed(self, keys: Array) -> tuple[Array, Array]:
        """Pairs of the unmatched rows that have the same key. Rows that share one are paired in order."""
        sides = []
        for is_side in (self.is_old, ~self.is_old):
            rows = np.flatnonzero(is_side & (self.partner < 0))
            side = pd.DataFrame({"key": keys[rows], "row": rows})
            sides.append(side.assign(turn=side.groupby("key").cumcount()))
        both = sides[0].merge(sides[1], on=["key", "turn"])
        return both["row_x"].to_numpy(), both["row_y"].to_numpy()

    def expected_by_chance(self, keys: Array) -> float:
        """How many pairs of unmatched rows would share a key, going by how often the old rows share one."""
        counts, is_free = pd.Series(keys[self.is_old]).value_counts().to_numpy(float), self.partner < 0
        chance = counts @ (counts - 1) / counts.sum() ** 2
        return float(chance * np.sum(is_free & self.is_old) * np.sum(is_free & ~self.is_old))

    def add(self, old: Array, new: Array) -> None:
        self.partner[old], self.partner[new] = new, old

    def join(self, keys: Array) -> None:
        self.add(*self.proposed(keys))

    def matched(self) -> tuple[Array, Array]:
        old = np.flatnonzero(self.is_old & (self.partner >= 0))
        return old, self.partner[old]


def _join_edited(pairs: _Pairs, cells: Array, ids: Array) -> None:
    """A pair must agree in more cells than strangers do, or a removed and an added row would pass for an edited one."""
    old, new = pairs.matched()
    if not len(old) or np.mean(ids[old] == ids[new]) >= _STABLE_SHARE:
        old, new = pairs.proposed(ids)
        strangers = np.random.default_rng(0).permutation(cells.shape[1])[: cells.shape[1] // 2 * 2].reshape(2, -1)
        usual = np.quantile((cells[:, strangers[0]] == cells[:, strangers[1]]).sum(axis=0), _DISTINCT_SHARE)
        is_alike = (cells[:, old] == cells[:, new]).sum(axis=0) > min(usual, len(cells) - 2)
        if len(cells) > 1:
            pairs.add(old[is_alike], new[is_alike])
    total = cells.sum(axis=0)
    for column in cells if len(cells) > 1 else ():
        rest = total - column
        old, new = pairs.proposed(rest)
        if len(old) > _BEYOND_CHANCE * pairs.expected_by_chance(rest):
            pairs.add(old, new)


def _feature_columns(old: Any, new: Any) -> list[_Column]:
    """A wide array counts as one column, whose cells are not kept."""
    if not isinstance(old, pd.DataFrame) or not isinstance(new, pd.DataFrame):
        if old.shape[1:] != new.shape[1:]:
            raise DataError("The two versions have different features; give the old one in the same form as the new.")
        if sparse.issparse(old) or sparse.issparse(new) or np.prod(old.shape[1:]) > _MAX_COMPARED_COLUMNS:
            blanks = [pd.Series(np.nan, range(side.shape[0])) for side in (old, new)]
            return [_Column("features", blanks[0], blanks[1], np.r_[fingerprints(old), fingerprints(new)])]
        old, new = (pd.DataFrame(np.asarray(side).reshape(len(side), -1)).add_prefix("x") for side in (old, new))
    return [_Column.of(name, old[name], cells) for name, cells in new.items()]


def _other_cells(old: Rows, new: Rows) -> Array:
    """A hash of the columns besides the label. Those that are no features tell apart rows that the model does not."""
    total = np.zeros(len(old) + len(new), np.uint64)
    for name in new.table.columns[1:][:_MAX_COMPARED_COLUMNS]:
        if name in old.table:
            total = combined(total, _hashes(old.table[name], new.table[name]))
    return total


def _hashes(old: pd.Series, new: pd.Series) -> Array:
    """Rounding, and a text's case and spacing, make no difference."""
    cells = pd.concat([old, new], ignore_index=True).infer_objects()
    if cells.dtype.kind == "f":
        cells = pd.Series(_without_rounding(cells.to_numpy(float, na_value=np.nan)))
    elif pd.api.types.infer_dtype(cells) in ("string", "categorical"):
        codes, values = pd.factorize(cells)
        cells = pd.Series(np.array([*map(normalise, values), ""], object)[codes])
    return fingerprints(cells.to_frame())


def _without_rounding(numbers: Array) -> Array:
    """Each number as the least one that it is next to. Steps that are usual in this column are never rounding."""
    values, places = np.unique(numbers, return_inverse=True)
    finite = values[np.isfinite(values)]
    if len(finite) < 2:
        return numbers
    tolerances = np.minimum(_ROUNDING * (np.abs(values[1:]) + finite.std()), 0.1 * finite.std() / len(finite))
    with np.errstate(invalid="ignore"):
        is_first = np.r_[True, ~(np.diff(values) <= tolerances)]
    return np.asarray(values[is_first][np.cumsum(is_first) - 1][places])
