"""Rows with identical features: those whose labels conflict, and those that are in both training and test data."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from datablame.analyses.diagnoses.labels.copies import conflicts
from datablame.context.study_context import StudyContext
from datablame.data.fingerprints import fingerprints
from datablame.data.rows import Dataset
from datablame.data.target_types.texts import refuse_texts
from datablame.numerics.arrays import Array


def duplicated(context: StudyContext) -> pd.DataFrame:
    refuse_texts(context.raw_rows.target_type, "Comparing the labels of copies")
    data = context.raw_rows
    test_hashes = fingerprints(context.used_features(data.targets)) if data.has_test else None
    return table(data, fingerprints(context.used_features(data.labelled)), test_hashes)


def table(data: Dataset, hashes: Array, test_hashes: Array | None, *, with_same_label: bool = False) -> pd.DataFrame:
    """The labelled rows that have either fault, or `with_same_label` any copy, with each set of them together."""
    labels = data.labelled.labels
    feature_ids = pd.factorize(hashes)[0]
    in_conflict = conflicts(feature_ids, labels)
    test_positions = first_copy_in_test(data, hashes, test_hashes)
    is_listed = pd.Index(feature_ids).duplicated(keep=False) if with_same_label else in_conflict
    positions = np.flatnonzero(is_listed | (test_positions >= 0))
    positions = positions[np.argsort(feature_ids[positions], kind="stable")]
    test_ids = list(data.targets.ids.to_flat_index()) if len(positions) else []
    test_rows = [test_ids[position] if position >= 0 else None for position in test_positions[positions]]
    columns = {
        "set": pd.factorize(feature_ids[positions])[0] + 1,
        "label": data.target_type.decode(labels[positions]),
        "conflict": in_conflict[positions],
        "test_row": pd.Series(test_rows, dtype=object).array,
    }
    result = pd.DataFrame(columns, data.labelled.ids[positions])
    counts = {
        "an identical row with another label": in_conflict.sum(),
        "a copy in the test data": (test_positions >= 0).sum(),
    }
    result.attrs["notes"] = counts_in_words(counts)
    return result


def counts_in_words(counts: Mapping[str, int]) -> list[str]:
    return [
        f"{count:,} {'row has' if count == 1 else 'rows have'} {fault}." for fault, count in counts.items() if count
    ]


def first_copy_in_test(data: Dataset, hashes: Array, test_hashes: Array | None) -> Array:
    """For each labelled row, the position of its first copy among the targets, or -1."""
    if test_hashes is None:
        return np.full(len(hashes), -1)
    distinct, first_positions = np.unique(test_hashes, return_index=True)
    matches = pd.Index(distinct).get_indexer(hashes)
    positions = np.where(matches >= 0, first_positions[matches], -1)
    positions[data.held_out] = -1
    return positions
