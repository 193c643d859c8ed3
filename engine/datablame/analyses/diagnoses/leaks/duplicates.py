"""Sets of rows that are identical or nearly so, and how far the test rows among them flatter the model."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from datablame.analyses.changes import judge
from datablame.analyses.diagnoses.labels.copies import conflicts
from datablame.context import measures
from datablame.context.measures import Measure
from datablame.context.study_context import StudyContext
from datablame.data.copies.search import sets
from datablame.data.fingerprints import fingerprints
from datablame.data.rows import Dataset
from datablame.data.target_types.texts import refuse_texts
from datablame.metrics import registry
from datablame.metrics.slices import only
from datablame.numerics.arrays import Array
from datablame.progress import expect
from datablame.remarks import Remark


@dataclass(frozen=True, eq=False)
class Duplicates:
    table: pd.DataFrame
    """By labelled row id, with each set together: `set`, `label`, `conflict`, `test_row`, and for near ones `exact`."""
    notes: list[Remark]
    by_chance: bool = False
    """Whether most identical rows are separate cases, as where columns have few values or texts are short."""
    leaked_targets: Sequence[Hashable] = ()
    trained_on_targets: Sequence[Hashable] = ()
    """Ids of the test rows that have leaked, and of those whose copy the model was fitted on."""
    leaking_columns: Sequence[Hashable] = ()


def identical(context: StudyContext) -> Duplicates:
    """The labelled rows that are identical to one with another label, or to a test row."""
    data = context.raw_rows
    refuse_texts(data.target_type, "Comparing the labels of copies")
    hashes = fingerprints(context.used_features(data.labelled))
    test_positions = np.full(len(hashes), -1)
    if data.has_test:
        distinct, first_positions = np.unique(fingerprints(context.used_features(data.targets)), return_index=True)
        test_positions = np.append(first_positions, -1)[pd.Index(distinct).get_indexer(hashes)]
        test_positions[data.held_out] = -1
    table = _table(data, hashes, test_positions, conflicts(hashes, data.labelled.labels))
    counts = {
        "an identical row with another label": table["conflict"].sum(),
        "a copy in the test data": (test_positions[np.unique(data.copies[:, 0])] >= 0).sum(),  # Not those by chance.
    }
    return Duplicates(table, _in_words(counts))


def near(context: StudyContext, measure: Measure = None) -> Duplicates:
    """The labelled rows that have a copy or a near copy, among themselves or the test rows."""
    data = context.raw_rows
    refuse_texts(data.target_type, "Comparing the labels of copies")

    def search() -> dict[str, Any]:
        expect("Looking for near copies")
        return sets(context.used_features(data.labelled), data.media)

    found = context.cache.remember("near copies", search)
    test_positions = np.full(len(data.labelled), -1)
    rows, targets = np.r_[data.copies, data.repeats][::-1].T
    test_positions[rows] = targets
    table = _table(data, found["sets"], test_positions, pd.Index(found["sets"]).duplicated(keep=False))
    hashes = pd.Index(fingerprints(context.used_features(data.labelled)))
    is_exact = hashes.duplicated(keep=False) | hashes.isin(fingerprints(context.used_features(data.targets))) & (
        test_positions >= 0
    )
    table["exact"] = is_exact[data.labelled.ids.get_indexer(table.index)]
    counts = {
        "a copy among the training data": table["set"].duplicated(keep=False).sum(),
        "a copy with another label": table["conflict"].sum(),
        "a copy in the test data": table["test_row"].count(),
    }
    notes = _in_words(counts)
    if found["by chance"]:
        words = "Separate rows often coincide in data like this, so a copy is no fault by itself."
        notes.append(Remark.note("leak", words))
    if sparse.issparse(data.train.features):
        notes.append(Remark.note("leak", "The rows of a sparse matrix count as copies only if they are identical."))
    if data.leaked is not None:
        notes.append(Remark.note("leak", _flattery(context, data.leaked, measure)))
    return Duplicates(
        table,
        notes,
        by_chance=bool(found["by chance"]),
        leaked_targets=data.targets.ids[np.unique(data.copies[:, 1])].tolist(),
        trained_on_targets=[] if data.leaked is None else data.targets.ids[data.leaked].tolist(),
        leaking_columns=judge.leaking_columns(context),
    )


def _table(data: Dataset, keys: Array, test_positions: Array, is_listed: Array) -> pd.DataFrame:
    """The rows that are listed or copy a test row. Those of one set share a key."""
    labels, numbers = data.labelled.labels, pd.factorize(keys)[0]
    positions = np.flatnonzero(is_listed | (test_positions >= 0))
    positions = positions[np.argsort(numbers[positions], kind="stable")]
    test_ids = list(data.targets.ids.to_flat_index()) if len(positions) else []
    test_rows = [test_ids[position] if position >= 0 else None for position in test_positions[positions]]
    columns = {
        "set": pd.factorize(numbers[positions])[0] + 1,
        "label": data.target_type.decode(labels[positions]),
        "conflict": conflicts(numbers, labels)[positions],
        "test_row": pd.Series(test_rows, dtype=object).array,
    }
    return pd.DataFrame(columns, data.labelled.ids[positions])


def _in_words(counts: dict[str, Any]) -> list[Remark]:
    return [
        Remark.note("leak", f"{count:,} {'row has' if count == 1 else 'rows have'} {fault}.")
        for fault, count in counts.items()
        if count
    ]


def _flattery(context: StudyContext, is_leaked: Array, measure: Measure) -> str:
    """The metric on all the targets, and on those that the model has seen no copy of."""
    if is_leaked.all():
        return "Every test row has a copy among the training rows, so the test metrics say nothing of new data."
    targets = context.model_inputs.targets
    predictions, others = context.predictions(targets), only(targets, np.flatnonzero(~is_leaked))
    metrics = [measures.find_metric(context, measure), *registry.applicable(others, predictions)[:1]]
    figures = {
        metric.title: f"{metric.value(targets, predictions):.3g} with them and {metric.value(others, predictions):.3g}"
        for metric in metrics
        if metric.applies_to(others, predictions)
    }
    comparison = ", and ".join(f"{title} is {values} without" for title, values in figures.items())
    return f"The model was trained on copies of {is_leaked.sum():,} of the {len(targets):,} test rows: {comparison}."
