"""Seeded hold-outs and folds that never split a group and never train on the future."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datablame.data.rows import Positions, Rows
from datablame.data.text_cells import fold
from datablame.errors import DataError, listing

HELD_OUT_SHARE = 0.2

_TRAIN_WORDS = {"train", "training", "fit"}
_TEST_WORDS = {"test", "testing", "val", "valid", "validation", "dev", "eval", "holdout", "held out"}


def hold_out(rows: Rows, seed: int) -> NDArray[np.bool_]:
    """A mask of about a fifth of the rows: the latest if there are times, else a seeded draw."""
    parts = round(1 / HELD_OUT_SHARE)
    held = (_periods(rows, parts) if rows.times is not None else folds(rows, parts, seed)) == parts - 1
    # A class that training never sees cannot be predicted, so its rows and their groups stay.
    unseen = ~np.isin(rows.strata, rows.strata[~held])
    held &= ~np.isin(units(rows), units(rows)[unseen])
    return np.asarray(held)


def folds(rows: Rows, count: int, seed: int) -> Positions:
    """Each row's fold. Groups are dealt out whole, and classes evenly."""
    unit_of_row = units(rows)
    first = np.unique(unit_of_row, return_index=True)[1]
    order = np.random.default_rng(seed).permutation(len(first))
    order = order[np.argsort(rows.strata[first][order], kind="stable")]
    dealt = np.empty(len(first), dtype=np.intp)
    dealt[order] = np.arange(len(first)) % count
    return dealt[unit_of_row]


def validation_splits(rows: Rows, count: int, seed: int) -> list[tuple[Positions, Positions]]:
    """Pairs of rows to fit and rows to judge. With times, each fit is judged on the period after it."""
    if rows.times is None:
        part = folds(rows, count, seed)
        pairs = [(part != number, part == number) for number in range(count)]
    else:
        part = _periods(rows, count + 1)
        pairs = [(part < number, part == number) for number in range(1, count + 1)]
    return [(np.flatnonzero(fit), np.flatnonzero(judge)) for fit, judge in pairs if fit.any() and judge.any()]


def evaluation_half(targets: Rows, seed: int) -> NDArray[np.bool_]:
    """The test rows that judge a fix. Only the others may help to choose one."""
    return np.asarray(folds(targets, 2, seed) == 1)


def marked_as_test(column: pd.Series) -> NDArray[np.bool_]:
    """Read a column that marks the split: words such as train and test, or a flag named for one of them."""
    words = column.map(fold, na_action="ignore")
    name = fold(column.name)
    if column.isin([0, 1]).all() and ("train" in name) != ("test" in name):
        held = column.astype(bool) == ("test" in name)
    elif (strange := ~words.isin(_TRAIN_WORDS | _TEST_WORDS)).any():
        raise DataError(
            f"The split column {column.name!r} holds {listing(column[strange].unique(), 3)}; "
            "mark each row 'train' or 'test', or use true and false in a column named is_train or is_test."
        )
    else:
        held = words.isin(_TEST_WORDS)
    if held.all():
        raise DataError(f"The split column {column.name!r} marks no row for training; mark some 'train'.")
    return np.asarray(held, dtype=np.bool_)


def units(rows: Rows) -> Positions:
    """Each row's group, numbered from 0. Without groups, each row is one."""
    return np.arange(len(rows)) if rows.groups is None else np.unique(rows.groups, return_inverse=True)[1]


def _periods(rows: Rows, count: int) -> Positions:
    """Equal stretches of time. A group goes where its last row goes, and equal times stay together."""
    latest = pd.Series(rows.times).groupby(units(rows)).transform("max")
    return np.asarray((latest.rank(method="max").to_numpy() - 1) * count // len(rows), dtype=np.intp)
