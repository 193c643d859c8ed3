"""Rows with identical features: those whose labels conflict, and those that are in both training and test data."""

import numpy as np
import pandas as pd

from datablame.data.rows import Dataset
from datablame.numerics.arrays import Array


def conflicts(twins: Array, labels: Array) -> Array:
    by_twin = pd.Series(labels).groupby(twins)
    return np.asarray(by_twin.transform("min") != by_twin.transform("max"))


def table(data: Dataset, hashes: Array, test_hashes: Array | None) -> pd.DataFrame:
    """The given rows that have either fault, each set of identical rows together."""
    labels, twins = data.labelled.labels, pd.factorize(hashes)[0]
    in_test = np.full(len(hashes), -1)
    if test_hashes is not None:
        distinct, first = np.unique(test_hashes, return_index=True)
        in_test = np.r_[first, -1][pd.Index(distinct).get_indexer(hashes)]
        in_test[data.held_out] = -1
    disputed = conflicts(twins, labels)
    positions = np.flatnonzero(disputed | (in_test >= 0))
    positions = positions[np.argsort(twins[positions], kind="stable")]
    test_ids = np.array([*data.targets.ids.to_flat_index(), None], object) if len(positions) else np.array([None])
    columns = {
        "set": pd.factorize(twins[positions])[0] + 1,
        "label": labels[positions] if data.task == "regression" else data.classes[labels[positions]],
        "conflict": disputed[positions],
        "test_row": pd.Series(test_ids[in_test[positions]], dtype=object).array,
    }
    found = pd.DataFrame(columns, data.labelled.ids[positions])
    facts = {"an identical row with another label": disputed.sum(), "a copy in the test data": (in_test >= 0).sum()}
    found.attrs["notes"] = [
        f"{rows:,} {'row has' if rows == 1 else 'rows have'} {fact}." for fact, rows in facts.items() if rows
    ]
    return found
