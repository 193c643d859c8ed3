"""Rows with identical features: those whose labels conflict, and those that are in both training and test data."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from datablame.data.rows import Dataset
from datablame.numerics.arrays import Array


def fingerprints(features: Any) -> Array:
    """A 64-bit hash of each row's features."""
    if sparse.issparse(features):
        rows = features.sorted_indices()
        cells = pd.util.hash_array(pd.util.hash_array(rows.data.astype(float)) + rows.indices.astype(np.uint64))
        return np.asarray(np.diff(np.r_[np.uint64(0), np.cumsum(cells * (rows.data != 0))][rows.indptr]))
    frame = (
        features
        if isinstance(features, pd.DataFrame)
        else pd.DataFrame(features.reshape(len(features), -1), copy=False)
    )
    total = np.zeros(len(frame), np.uint64)
    for _, column in frame.items():
        cells = (
            column.to_numpy(float, na_value=np.nan) + 0.0
            if column.dtype.kind in "iufb"
            else column.to_numpy(object, na_value="")
        )
        total = pd.util.hash_array(total + pd.util.hash_array(cells))
    return total


def conflicts(twins: Array, labels: Array) -> Array:
    by_twin = pd.Series(labels).groupby(twins)
    return np.asarray(by_twin.transform("min") != by_twin.transform("max"))


def table(data: Dataset, hashes: Array, test_hashes: Array | None) -> pd.DataFrame:
    """The given rows that have either fault, each set of identical rows together."""
    labels, twins = data.given.labels, pd.factorize(hashes)[0]
    in_test = np.full(len(hashes), -1)
    if test_hashes is not None:
        distinct, first = np.unique(test_hashes, return_index=True)
        in_test[data.train_places] = np.r_[first, -1][pd.Index(distinct).get_indexer(hashes[data.train_places])]
    disputed = conflicts(twins, labels)
    places = np.flatnonzero(disputed | (in_test >= 0))
    places = places[np.argsort(twins[places], kind="stable")]
    test_ids = np.array([*data.targets.ids.to_flat_index(), None], object) if len(places) else np.array([None])
    columns = {
        "set": pd.factorize(twins[places])[0] + 1,
        "label": labels[places] if data.task == "regression" else data.classes[labels[places]],
        "conflict": disputed[places],
        "test_row": pd.Series(test_ids[in_test[places]], dtype=object).array,
    }
    found = pd.DataFrame(columns, data.given.ids[places])
    facts = {"an identical row with another label": disputed.sum(), "a copy in the test data": (in_test >= 0).sum()}
    found.attrs["notes"] = [
        f"{rows:,} {'row has' if rows == 1 else 'rows have'} {fact}." for fact, rows in facts.items() if rows
    ]
    return found
