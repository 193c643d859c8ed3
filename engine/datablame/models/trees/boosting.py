"""The leaves of a boosted model, offered only if replaying its training on these rows gives their values back."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.utils.class_weight import compute_sample_weight

from datablame.data.rows import Rows
from datablame.models.leaves import Leaves, replay_pushes
from datablame.models.pipeline import boosters
from datablame.models.pipeline.bound import BoundPipeline
from datablame.models.pipeline.parts import fitted_labels, quietly
from datablame.models.trees.readers import read_trees
from datablame.numerics.arrays import Array
from datablame.progress import expect

_NO_REPLAY = (
    "its leaves cannot be rebuilt from these rows, as happens with row subsampling, other losses, constraints, "
    "a target encoder, or other training rows"
)


def replay(pipeline: BoundPipeline) -> Leaves | str:
    """The model's leaves, or why it has none to offer."""
    parts = pipeline.parts
    if boosters.library(parts.head) == "catboost":
        return "CatBoost's leaves rest on statistics of the label that a replay cannot follow"
    train = replace(pipeline.data.train, labels=fitted_labels(parts, pipeline.data.train))
    try:
        with quietly():
            train = replace(train, weights=_training_weights(parts.head, train))
            trees = read_trees(parts, train)
    except Exception:  # Linear boosters, custom objectives and other versions each fail in their own way.
        return _NO_REPLAY

    def compute() -> dict[str, Any]:
        expect("Replaying the trees", 1e-7 * len(train) * len(trees.values))
        leaves = trees.apply(train)
        pushes = replay_pushes(trees, leaves, train) if len(leaves) == len(trees.values) else None
        if pushes is None:
            return {}
        return {"leaves": leaves.astype(np.min_scalar_type(leaves.max())), "pushes": pushes}

    replayed = pipeline.cache.remember("leaves", compute)
    if not replayed:
        return _NO_REPLAY
    measure = pipeline.scorer.measure(train.target_type.loss, len(trees.start))
    return Leaves(trees, measure, train_leaves=replayed["leaves"], train_pushes=replayed["pushes"])


def _training_weights(head: Any, train: Rows) -> Array:
    """Each row's weight in the head's objective, (rows,)."""
    weights, is_classifier = train.weights, boosters.classes_of(head) is not None
    if is_classifier:
        weights = weights * _class_weights(head, train.labels)
    # The rows that stopped training early were not trained on.
    if getattr(head, "do_early_stopping_", False) and head._use_validation_data:
        positions = np.arange(len(train))
        _, validation = train_test_split(
            positions,
            test_size=head.validation_fraction,
            stratify=train.labels if is_classifier else None,
            random_state=head._random_seed,
        )
        weights = np.where(np.isin(positions, validation), 0, weights)
    return weights


def _class_weights(head: Any, labels: Array) -> Array:
    """The product of the three ways in which boosters weigh classes, for each row."""
    settings = head.get_params()
    weights = compute_sample_weight(settings.get("class_weight"), np.asarray(head.classes_)[labels])
    if settings.get("is_unbalance"):
        counts = np.bincount(labels)
        weights = weights * (counts.max() / counts)[labels]
    if len(head.classes_) == 2:
        weights = weights * np.where(labels == 1, settings.get("scale_pos_weight") or 1, 1)
    return np.asarray(weights)
