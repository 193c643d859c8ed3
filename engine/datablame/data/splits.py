"""Seeded hold-outs and folds that never split a group and never train on the future."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datablame.data.fingerprints import Hashes, combined, fingerprints
from datablame.data.media import is_vector
from datablame.data.rows import Positions, Rows
from datablame.data.text_cells import normalise
from datablame.errors import DataError, listing

_TRAIN_WORDS = {"train", "training", "fit"}
_TEST_WORDS = {"test", "testing", "val", "valid", "validation", "dev", "eval", "holdout", "held out"}


def hold_out(rows: Rows, seed: int) -> NDArray[np.bool_]:
    """A mask of about a fifth of the rows: the latest if there are times, else a seeded draw."""
    count = 5
    parts = folds(rows, count, seed) if rows.times is None else _periods(rows, count)
    is_held_out = parts == count - 1
    # A class that training never sees cannot be predicted, so its rows and their groups stay.
    is_unseen_class = ~np.isin(rows.strata, rows.strata[~is_held_out])
    groups = units(rows)
    return np.asarray(is_held_out & ~np.isin(groups, groups[is_unseen_class]))


def folds(rows: Rows, count: int, seed: int) -> Positions:
    """Each row's fold, from 0. Groups stay whole, and the folds are stratified by class."""
    groups = units(rows)
    first_rows = np.unique(groups, return_index=True)[1]
    order = np.random.default_rng(seed).permutation(len(first_rows))
    order = order[np.argsort(rows.strata[first_rows][order], kind="stable")]
    fold_of_group = np.empty(len(first_rows), dtype=np.intp)
    fold_of_group[order] = np.arange(len(first_rows)) % count
    return fold_of_group[groups]


def draws(rows: Rows, seed: int) -> Hashes:
    """A random number for each row, which it keeps when others are dropped or relabelled, and in an exported file.

    It comes from the row's numbers, in single precision and without any encoder's, whose last digits can vary. In a
    table that has none, it comes from the categories.
    """
    cells = rows.features
    if isinstance(cells, pd.DataFrame):
        cells = cells[sorted((name for name in cells if not is_vector(name)), key=str)]
    numbers = cells.select_dtypes("number") if isinstance(cells, pd.DataFrame) else cells
    with np.errstate(over="ignore"):
        hashes = fingerprints(numbers.astype(np.float32) if numbers.shape[1] else cells)
    repeats = pd.Series(hashes).groupby(hashes).cumcount().to_numpy(np.uint64)
    return np.asarray(pd.util.hash_array(combined(hashes + np.uint64(seed), repeats)))


def validation_splits(rows: Rows, count: int, seed: int) -> list[tuple[Positions, Positions]]:
    """Pairs of training and validation positions. With times, each fit is validated on the period after it.

    A row without a group stays in its fold when others change, so that two versions of the data are tuned alike.
    """
    if rows.times is None:
        part = draws(rows, seed) % count if rows.groups is None else folds(rows, count, seed)
        pairs = [(part != number, part == number) for number in range(count)]
    else:
        part = _periods(rows, count + 1)
        pairs = [(part < number, part == number) for number in range(1, count + 1)]
    return [
        (np.flatnonzero(train), np.flatnonzero(validation))
        for train, validation in pairs
        if train.any() and validation.any()
    ]


def evaluation_half(targets: Rows, seed: int) -> NDArray[np.bool_]:
    """A mask of the test rows on which a fix is evaluated. Only the others may be used to select one."""
    return np.asarray(folds(targets, 2, seed) == 1)


def marked_as_test(column: pd.Series) -> NDArray[np.bool_]:
    """Read a column that marks the split: words such as train and test, or a flag named for one of them."""
    words = column.map(normalise, na_action="ignore")
    name = normalise(column.name)
    if column.isin([0, 1]).all() and ("train" in name) != ("test" in name):
        is_test = column.astype(bool) == ("test" in name)
    elif (is_unknown := ~words.isin(_TRAIN_WORDS | _TEST_WORDS)).any():
        raise DataError(
            f"The split column {column.name!r} holds {listing(column[is_unknown].unique(), 3)}; "
            "mark each row 'train' or 'test', or use true and false in a column named is_train or is_test."
        )
    else:
        is_test = words.isin(_TEST_WORDS)
    if is_test.all():
        raise DataError(f"The split column {column.name!r} marks no row for training; mark some 'train'.")
    return np.asarray(is_test, dtype=np.bool_)


def units(rows: Rows) -> Positions:
    """Each row's group, numbered from 0. Without groups, each row is one."""
    return np.arange(len(rows)) if rows.groups is None else np.unique(rows.groups, return_inverse=True)[1]


def _periods(rows: Rows, count: int) -> Positions:
    """Equal stretches of time. A group goes where its last row goes, and equal times stay together."""
    latest = pd.Series(rows.times).groupby(units(rows)).transform("max")
    return np.asarray((latest.rank(method="max").to_numpy() - 1) * count // len(rows), dtype=np.intp)
