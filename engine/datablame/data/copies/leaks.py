"""Test rows that are more like training rows than chance would make them.

A sample of the training rows is searched too, as a control: it shows how often rows repeat in this data. Two things
show a leak. Either test rows have matches that would hardly occur by chance, or, where the columns have so few values
that any match might, more test rows are equal to a training row and its label than the control leads one to expect.
"""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from datablame.data.copies.search import FALSE_ALARMS, RARE, Search, most_chance
from datablame.data.fingerprints import combined, fingerprints
from datablame.data.media import Medium
from datablame.numerics.arrays import Array

_CONTROL_ROWS = 20_000
"""Enough to tell a dozen leaks from the repeats of a table such as Adult."""
_NATURAL_REPEATS = 0.05
"""Most real tables repeat a few of their rows, and new data will too. More than this share were made by copying."""
_SAME_LABELS = 0.95
"""If fewer of the rows that match agree in their label, they are separate cases, however rare their cells are."""
_MOST_IF_UNEQUAL = 0.001
"""A row that is only near another needs this chance, or one that would seldom arise among the rows that are no leak."""


def find(features: Any, size: int, labels: Array, media: Mapping[Hashable, Medium]) -> dict[str, Array]:
    """As a cache entry: `copies` and `repeats` as in `Dataset`, and how many test rows are `alike` but no leak.

    `features` and `labels` are those of the `size` training rows, and then those of the test rows.
    """
    search, test_size = Search(features, media), len(labels) - size
    reference = np.arange(size)
    of_tests = search.pairs(np.arange(size, size + test_size), reference)
    if not len(of_tests[0]):
        return {"copies": np.empty((0, 2), np.intp), "repeats": np.empty((0, 2), np.intp), "alike": np.array(0)}
    control = np.random.default_rng(0).permutation(size)[:_CONTROL_ROWS]
    rows, others = np.hstack([search.pairs(control, reference), of_tests])
    keys = _keys(search.numbers[:size], labels[:size])
    matches = _best_matches(search, rows, others, labels, keys)
    tests, controls = matches[matches.index >= size], matches[matches.index < size]

    limit = most_chance(_evidence(tests), test_size)
    repeats = controls[controls["chance"] <= limit]
    were_copied = len(repeats) > _NATURAL_REPEATS * len(control) and bool(repeats["agrees"].mean() >= _SAME_LABELS)
    is_real = tests["chance"] <= RARE * limit
    if were_copied:
        is_leak = (tests["chance"] <= limit) | tests["same_label"]
    else:
        is_leak = _beyond_control(tests, controls, limit, test_size=test_size, control_size=len(control))

    # Where rows often match by chance, a test row's further matches are other people, unless there are too many.
    pairs, rate = _one_each(tests[is_leak], keys), len(controls) / len(control)
    rare = tests[is_leak & ((tests["chance"] <= RARE) | (rate <= RARE or were_copied))]
    every = _all_copies(search, rare, size, is_any_a_copy=were_copied)
    several = int((np.bincount(every[:, 1]) > 1).sum())
    if rate <= RARE or were_copied or _exceeds(several, len(rare), rate, len(control)):
        pairs = np.r_[pairs, every]
    return {
        "copies": np.unique(pairs - [0, size], axis=0),
        "repeats": _one_each(tests[is_real & ~is_leak], keys) - [0, size],
        "alike": np.array(((tests["is_equal"] | is_real) & ~is_leak).sum()),
    }


def _evidence(matches: pd.DataFrame) -> Array:
    """The sorted chances that can show a leak.

    Rows of a table that differ in their label may be two houses built to one plan, but nobody writes one text twice.
    """
    return np.sort(matches["chance"][matches["same_label"] | (matches["chance"] == 0)])


def _keys(numbers: Array, labels: Array) -> Array:
    """What identical rows with one label share. Single precision forgives the digits that a file has lost."""
    return combined(fingerprints(numbers), fingerprints(labels.astype(np.float32)))


def _best_matches(search: Search, rows: Array, others: Array, labels: Array, keys: Array) -> pd.DataFrame:
    """By each matched row's position: the position of its best `copy`, and that one's `chance`.

    Among identical rows the copy is one with the `same_label`, if any has it. Whether it `agrees` goes by any one.
    """
    size, wanted = len(keys), _keys(others, labels[rows])
    with_label, with_any = _another(keys, wanted, rows), _another(search.numbers[:size], others, rows)
    copies = np.where(with_label >= 0, with_label, with_any)
    pairs = pd.DataFrame({"copy": copies, "chance": search.chances(rows, others, np.arange(size))}, rows)
    pairs["same_label"] = np.isclose(labels[rows], labels[copies], rtol=1e-6, atol=0)
    pairs["agrees"] = np.isclose(labels[rows], labels[with_any], rtol=1e-6, atol=0) | (pairs["chance"] == 0)
    pairs["is_equal"] = pairs["same_label"] & search.likeness.are_equal(search.numbers[rows], others)
    pairs = pairs.sort_values(["is_equal", "chance"], ascending=[False, True], kind="stable")
    return pairs[~pairs.index.duplicated()]


def _another(keys: Array, wanted: Array, but: Array) -> Array:
    """For each wanted key, a position that has it other than `but`, or -1."""
    holders = np.flatnonzero(pd.Index(keys).isin(wanted))
    ends = pd.Series(holders).groupby(keys[holders]).agg(["first", "last"])
    first, last = ends.reindex(wanted, fill_value=-1).to_numpy().T
    return np.where(first != but, first, np.where(last != but, last, -1))


def _beyond_control(
    tests: pd.DataFrame, controls: pd.DataFrame, limit: float, *, test_size: int, control_size: int
) -> pd.Series:
    """A mask of the matched test rows that the control does not account for: the unlikely ones, then the equal ones."""
    chances, control_chances = (part[part <= limit] for part in map(_evidence, (tests, controls)))
    cut, is_leak = -1.0, tests["chance"] < 0
    if len(chances):
        counts = np.asarray(np.searchsorted(chances, chances, "right"))
        rates = np.asarray(np.searchsorted(control_chances, chances, "right")) / control_size
        # A coincidence counts against a cut as much as a copy counts for it. Chances are about four times too high.
        best = np.argmax(counts - 2 * np.maximum(rates * test_size, chances / 4 * (test_size - counts)))
        if not len(control_chances) or _exceeds(counts[best], test_size, rates[best], control_size):
            cut = max(chances[best], RARE**2 * limit)
            is_sure = tests["chance"] <= max(_MOST_IF_UNEQUAL, 0.25 / max(test_size - counts[best], 0.25))
            is_leak = (tests["chance"] <= cut) & (is_sure | tests["is_equal"])

    rest, is_equal = controls["chance"] > cut, tests["is_equal"] & ~is_leak
    rate = controls["is_equal"][rest].sum() / max(control_size - (~rest).sum(), 1)
    return is_leak | is_equal if _exceeds(is_equal.sum(), test_size - is_leak.sum(), rate, control_size) else is_leak


def _exceeds(count: int, total: int, rate: float, control_size: int) -> bool:
    """Whether `count` of `total` is too many for a rate that was measured on the control, where rows match in pairs."""
    pairs = control_size / 2
    tail = stats.betabinom.sf(count - 1, total, rate * pairs + 0.5, (1 - rate) * pairs + 0.5)
    return bool(count and tail <= FALSE_ALARMS)


def _all_copies(search: Search, leaks: pd.DataFrame, size: int, *, is_any_a_copy: bool) -> Array:
    """Each training row that copies one of these test rows, with that row."""
    if leaks.empty:
        return np.empty((0, 2), np.intp)
    tests = leaks.index.to_numpy()
    rows, others = search.pairs(np.arange(size), tests)
    is_first = ~pd.Index(rows).duplicated()
    rows, places = rows[is_first], _another(search.numbers[tests], others[is_first], np.array(-1))
    is_copy = search.likeness.are_equal(search.numbers[rows], others[is_first]) | is_any_a_copy
    # A row that is merely near must be about as unlikely as the test row's best copy, or unlikely among all of them.
    near = np.flatnonzero(~is_copy)
    most = np.maximum(leaks["chance"].to_numpy()[places[near]] / RARE, FALSE_ALARMS / len(tests))
    is_copy[near] = search.chances(tests[places[near]], search.numbers[rows[near]], np.arange(size)) <= most
    return np.column_stack([rows, tests[places]])[is_copy]


def _one_each(leaks: pd.DataFrame, keys: Array) -> Array:
    """A copy for each test row, and another for each that shares it. Any further ones are other people."""

    def numbered(values: Array) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([values, pd.Series(values).groupby(values).cumcount()])

    copies = leaks["copy"].to_numpy()
    candidates = np.flatnonzero(pd.Index(keys).isin(keys[copies]))
    places = numbered(keys[candidates]).get_indexer(numbered(keys[copies]))
    return np.column_stack([np.where(places >= 0, candidates[places], copies), leaks.index]).astype(np.intp)
