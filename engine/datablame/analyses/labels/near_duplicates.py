"""Sets of rows that are nearly the same, and how far the test rows among them flatter the model."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from datablame.analyses.diagnoses.labels import copies
from datablame.analyses.labels import duplicates
from datablame.analyses.labels.near_copies import pictures, tables, texts
from datablame.context import measures
from datablame.context.measures import Measure
from datablame.context.study_context import StudyContext
from datablame.data import column_warnings
from datablame.data.fingerprints import combined, fingerprints
from datablame.data.media import Medium
from datablame.data.pictures import are_in as holds_pictures
from datablame.data.rows import take
from datablame.data.target_types.texts import refuse_texts
from datablame.data.train_test_overlap import find_overlap
from datablame.metrics import registry
from datablame.metrics.slices import only
from datablame.models.default_encoding import encodable
from datablame.numerics.arrays import Array
from datablame.progress import expect

_MOST_COPIES_OF_A_TEXT = 4


def table(context: StudyContext, measure: Measure = None) -> pd.DataFrame:
    """The labelled rows that have a copy, with each set together: `set`, `label`, `conflict`, `test_row`, `exact`."""
    refuse_texts(context.raw_rows.target_type, "Comparing the labels of copies")
    data = context.raw_rows
    found = context.cache.remember("near copies", lambda: _search(context))
    sets, test_sets = np.split(found["sets"], [len(data.labelled)])
    exact_sets, exact_test_sets = np.split(found["exact sets"], [len(data.labelled)])
    result = duplicates.table(data, sets, test_sets if data.has_test else None, with_same_label=True)
    has_exact_copy = pd.Index(exact_sets).duplicated(keep=False)
    has_exact_copy |= duplicates.first_copy_in_test(data, exact_sets, exact_test_sets if data.has_test else None) >= 0
    result["exact"] = has_exact_copy[data.labelled.ids.get_indexer(result.index)]

    # A model that is fitted here leaves exact copies out, and they are leaks in the file all the same.
    is_leaked = np.isin(test_sets, np.delete(sets, data.held_out))
    notes = _counts(result)
    by_chance = bool(found["by chance"])
    if by_chance:
        notes.append("The columns have so few values that separate rows coincide, so a copy is no fault by itself.")
        is_leaked &= bool(found["overlaps beyond chance"])
    notes += _kinds_of_leaks(is_leaked, _has_exact_copy_with_its_label(context, found["exact sets"]))
    was_trained_on = is_leaked & np.isin(test_sets, sets[data.train_positions])
    result.attrs.update(
        notes=notes + _flattery(context, was_trained_on, measure),
        by_chance=by_chance,
        leaked_targets=data.targets.ids[np.flatnonzero(is_leaked)].tolist(),
        trained_on_targets=data.targets.ids[np.flatnonzero(was_trained_on)].tolist(),
        leaking_columns=[data.labelled.features.columns[position] for position in found["leaking columns"]],
        warnings=list(context.warnings),
    )
    if sparse.issparse(data.train.features):
        result.attrs["notes"].append("The rows of a sparse matrix count as copies only if they are identical.")
    return result


def _search(context: StudyContext) -> dict[str, Any]:
    """All that takes a pass over the cells, as a cache entry."""
    data, found = context.raw_rows, _find_sets(context)
    by_chance = _repeats_by_chance(context, found["exact sets"][: len(data.labelled)])
    leaking = column_warnings.leaking_columns(data, context.unused_columns)
    return found | {
        "by chance": by_chance,
        "overlaps beyond chance": by_chance and _overlaps_beyond_chance(context),
        "leaking columns": np.array([data.labelled.features.columns.get_loc(name) for name in leaking], np.intp),
    }


def _repeats_by_chance(context: StudyContext, exact_sets: Array) -> bool:
    features = context.used_features(context.raw_rows.labelled)
    if context.raw_rows.media or sparse.issparse(features) or pd.Index(exact_sets).is_unique:
        return False
    codes = np.column_stack([pd.factorize(column)[0] for _, column in encodable(features).items()])
    return copies.are_identical_by_chance(exact_sets, codes, context.seed)


def _overlaps_beyond_chance(context: StudyContext) -> bool:
    data = context.raw_rows
    train = data.labelled.take(np.delete(np.arange(len(data.labelled)), data.held_out))
    overlap = find_overlap(train, data.targets, context.unused_columns)
    return overlap is not None and not overlap.is_chance


def _find_sets(context: StudyContext) -> dict[str, Array]:
    """For the labelled rows and then the test rows, the number of each one's set of near copies, and of exact ones."""
    data = context.raw_rows
    parts = [context.used_features(data.labelled)]
    if data.has_test:
        parts.append(context.used_features(data.targets))
    expect("Looking for near copies", 3e-5 * sum(part.shape[0] for part in parts))
    exact_sets = pd.factorize(np.concatenate([fingerprints(part) for part in parts]))[0]
    distinct = np.unique(exact_sets, return_index=True)[1]
    pairs = np.empty((0, 2), np.intp)
    if not sparse.issparse(parts[0]) and len(distinct) > 1:
        joined = pd.concat(parts, ignore_index=True) if isinstance(parts[0], pd.DataFrame) else np.concatenate(parts)
        pairs = _near_pairs(take(joined, distinct), data.media)
    return {"sets": _linked_sets(pairs, len(distinct))[exact_sets], "exact sets": exact_sets}


def _linked_sets(pairs: Array, row_count: int) -> Array:
    links = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(row_count, row_count))
    return np.asarray(connected_components(links, directed=False)[1])


def _near_pairs(features: Any, media: Mapping[Hashable, Medium]) -> Array:
    """Rows go by their picture if they have one, else by their texts if they have any, else by all their cells."""
    if holds_pictures(features, flat=True):
        return pictures.pairs(features)
    if not isinstance(features, pd.DataFrame):
        return tables.pairs(encodable(features.reshape(len(features), -1)))
    columns = {medium: [name for name in features if media.get(name) == medium] for medium in ("picture", "text")}
    if columns["picture"]:
        return pictures.pairs(features[columns["picture"][0]].tolist())
    if columns["text"]:
        return _text_pairs(features, columns["text"])
    return tables.pairs(encodable(features))


def _text_pairs(features: pd.DataFrame, columns: list[Hashable]) -> Array:
    """A text that many rows have, such as a stock comment, does not make copies of rows whose other cells differ."""
    pairs = texts.pairs([" ".join(map(str, cells)) for cells in features[columns].fillna("").to_numpy(object)])
    sets = _linked_sets(pairs, len(features))
    is_stock = np.bincount(sets)[sets] > _MOST_COPIES_OF_A_TEXT
    keys = combined(fingerprints(sets), np.where(is_stock, fingerprints(features.drop(columns=columns)), np.uint64(0)))
    _, first_rows, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return np.column_stack([np.arange(len(features)), first_rows[numbers]])


def _counts(result: pd.DataFrame) -> list[str]:
    counts = {
        "a copy among the training data": result["set"].duplicated(keep=False).sum(),
        "a copy with another label": result["conflict"].sum(),
        "a copy in the test data": result["test_row"].notna().sum(),
    }
    return duplicates.counts_in_words(counts)


def _has_exact_copy_with_its_label(context: StudyContext, exact_sets: Array) -> Array:
    """A mask of the test rows, by the rule of the study's own warning about them."""
    data = context.raw_rows
    labels = np.r_[data.labelled.labels, data.targets.labels][: len(exact_sets)]
    keys, test_keys = np.split(combined(fingerprints(exact_sets), fingerprints(labels)), [len(data.labelled)])
    return np.isin(test_keys, np.delete(keys, data.held_out))


def _kinds_of_leaks(is_leaked: Array, is_exact: Array) -> list[str]:
    """Why this count differs from that of the study's warning."""
    leaked, exact = int(is_leaked.sum()), int((is_leaked & is_exact).sum())
    if exact in (0, leaked):
        return []
    return [
        f"Of the {leaked:,} test rows that have a copy, {exact:,} match in every cell and in the label, and the "
        "study's warning counts only those."
    ]


def _flattery(context: StudyContext, is_leaked: Array, measure: Measure) -> list[str]:
    """The metric on all the targets, and on those that the model has seen no copy of."""
    if not is_leaked.any():
        return []
    if is_leaked.all():
        return ["Every test row has a copy among the training rows, so the test metrics say nothing of new data."]
    targets = context.model_inputs.targets
    predictions, others = context.predictions(targets), only(targets, np.flatnonzero(~is_leaked))
    metrics = [measures.find_metric(context, measure), *registry.applicable(others, predictions)[:1]]
    figures = {
        metric.title: f"{metric.value(targets, predictions):.3g} with them and {metric.value(others, predictions):.3g}"
        for metric in metrics
        if metric.applies_to(others, predictions)
    }
    comparison = ", and ".join(f"{title} is {values} without" for title, values in figures.items())
    return [f"The model was trained on copies of {is_leaked.sum():,} of the {len(targets):,} test rows: {comparison}."]
