"""What a model can learn from, and probably should not: a leak of the label, row numbers, numbers read as text."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datablame.data import number_parsing
from datablame.data.rows import Dataset
from datablame.data.text_cells import is_text
from datablame.errors import listing

_SAMPLE = 2000
_LEAST_ROWS = 30
_MOST_COLUMNS = 1000
_WITH_UNIT = r"-?\d[\d.,]* ?[A-Za-zµ°/²³]{1,8}"


def find(data: Dataset, unused: frozenset[object]) -> list[str]:
    """A sentence for each, from a seeded sample of the rows."""
    features = data.labelled.features
    if not isinstance(features, pd.DataFrame) or len(features) < _LEAST_ROWS:
        return []
    sample = np.random.default_rng(0).permutation(len(features))[:_SAMPLE]
    labels, found = data.labelled.labels[sample], []
    for name in [name for name in features if name not in unused and name not in data.media][:_MOST_COLUMNS]:
        column = features[name].iloc[sample]
        if _counts_rows(features[name], column):
            found.append(f"{name!r} counts the rows, like an id; ignore it unless their order matters.")
        elif features.shape[1] > 1 and _gives_away(column, labels):
            found.append(
                f"{name!r} alone gives the label almost exactly, so it may leak it; ignore that column if it is not "
                "known at the time of a prediction."
            )
        elif (example := _text_among_numbers(column)) is not None:
            found.append(
                f"{name!r} is mostly numbers, but cells such as {example[:40]!r} make it a column of categories; "
                "leave only the numbers if it is a quantity."
            )
    return found[:5] + _lone_classes(data)


def _lone_classes(data: Dataset) -> list[str]:
    """Among well-filled classes, one with a single row is more often a slip than a class."""
    if data.task != "classification":
        return []
    counts = np.bincount(data.labelled.labels, minlength=len(data.classes))
    lone = data.classes[counts == 1].tolist()
    if not lone or np.median(counts) < 10:
        return []
    return [f"Only one row has the label {listing(lone, 3)}; check that it is a class and not a slip."]


def _counts_rows(column: pd.Series, sample: pd.Series) -> bool:
    if column.dtype.kind not in "iuf" or not sample.is_unique or sample.hasnans or (sample % 1).any():
        return False
    return bool(column.max() - column.min() < 1.05 * len(column) and column.is_unique)


def _gives_away(column: pd.Series, labels: NDArray[Any]) -> bool:
    """Whether rows that lie side by side in the column's order nearly always agree. Ties are in random order."""
    codes = pd.factorize(column if column.dtype.kind in "iufbM" else column.astype("str"), sort=True)[0]
    ordered = labels[np.argsort(codes, kind="stable")]
    if labels.dtype.kind == "f":
        ranks = pd.Series(ordered).rank().to_numpy()
        return bool(np.mean(np.diff(ranks) ** 2) < 0.002 * ranks.var() + 1.5 * (ranks.var() > 0))
    counts = np.unique(labels, return_counts=True)[1]
    by_chance, changes = len(labels) - counts @ counts / len(labels), np.count_nonzero(np.diff(ordered))
    # Even a perfect leak changes label wherever one of its few values ends.
    unavoidable = max(len(counts) - 1, int(codes.max()) + 1 if codes.max() < by_chance / 10 else 0)
    return bool(by_chance >= max(15, 4 * len(counts)) and changes - unavoidable <= 0.02 * by_chance)


def _text_among_numbers(column: pd.Series) -> str | None:
    if not is_text(column):
        return None
    if column.nunique() > 20 and column.dropna().str.fullmatch(_WITH_UNIT).all():
        return str(column.dropna().iloc[0])
    values, unread = number_parsing.parse(column)
    return str(column[unread].iloc[0]) if 0 < unread.sum() < values.count() and values.nunique() > 20 else None
