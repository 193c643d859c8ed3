"""Reading the trees of XGBoost, LightGBM and scikit-learn's boosting, gated on replaying their leaves."""

import copy
import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.utils.class_weight import compute_sample_weight

from datablame.data.rows import Rows
from datablame.models import leaves
from datablame.models.leaves import Leaves, Trees
from datablame.models.pipeline import boosters
from datablame.models.pipeline.bound import BoundPipeline
from datablame.models.pipeline.parts import Parts, fitted_labels, quietly
from datablame.numerics.arrays import Array
from datablame.progress import expect

_NO_REPLAY = (
    "its leaves cannot be rebuilt from these rows, as happens with row subsampling, other losses, constraints, "
    "a target encoder, or other training rows"
)


def replay(pipeline: BoundPipeline) -> Leaves | str:
    """The model's leaves, or why it has none to offer."""
    parts, head, train, cache = pipeline.parts, pipeline.parts.head, pipeline.data.train, pipeline.cache
    if boosters.library(head) == "catboost":
        return "CatBoost's leaves rest on statistics of the label that a replay cannot follow"
    labels = fitted_labels(parts, train)
    try:
        with quietly():
            weights = _weights(head, labels, train.weights)
            trees = _reader(head)(parts, replace(train, labels=labels, weights=weights))
    except Exception:  # Linear boosters, custom objectives and other versions each fail in their own way.
        return _NO_REPLAY

    def compute() -> dict[str, Any]:
        expect("Replaying the trees", 1e-7 * len(train) * len(trees.values))
        found = trees.apply(train)
        pushes = leaves.pushes(trees, found, labels, weights) if len(found) == len(trees.values) else None
        return {} if pushes is None else {"leaves": found.astype(np.min_scalar_type(found.max())), "pushes": pushes}

    if not (stored := cache.remember("leaves", compute)):
        return _NO_REPLAY
    return Leaves(
        trees, pipeline.scorer.measure(train.target_type.loss, len(trees.start)), stored["leaves"], stored["pushes"]
    )


def _reader(head: Any) -> Callable[[Parts, Rows], Trees]:
    scikit = _histogram if hasattr(head, "_predictors") else _classic
    return {"lightgbm": _lightgbm, "xgboost": _xgboost}.get(boosters.library(head), scikit)


def _weights(head: Any, labels: Array, weights: Array) -> Array:
    settings = head.get_params()
    if labels.dtype.kind == "i":
        weights = weights * compute_sample_weight(settings.get("class_weight"), np.asarray(head.classes_)[labels])
        positive = settings.get("scale_pos_weight") or 1
        if settings.get("is_unbalance"):
            counts = np.bincount(labels)
            weights = weights * (counts.max() / counts)[labels]
        weights = weights * np.where((labels == 1) & (len(head.classes_) == 2), positive, 1)
    # The rows that stopped training early were not trained on.
    if getattr(head, "do_early_stopping_", False) and head._use_validation_data:
        strata = labels if labels.dtype.kind == "i" else None
        held = train_test_split(
            np.arange(len(labels)), test_size=head.validation_fraction, stratify=strata, random_state=head._random_seed
        )[1]
        weights = np.where(np.isin(np.arange(len(labels)), held), 0, weights)
    return weights


def _width(head: Any) -> int:
    classes = len(getattr(head, "classes_", ()))
    return classes if classes > 2 else 1


def _applying(parts: Parts, apply: Callable[[Any], Array]) -> Callable[[Rows], Array]:
    def leaves_of(rows: Rows) -> Array:
        with quietly():
            return np.ascontiguousarray(np.reshape(apply(parts.transform(rows.features)), (len(rows), -1)).T, np.int32)

    return leaves_of


def _start(parts: Parts, trees: Trees, train: Rows, raw: Callable[[Any], Array]) -> Trees:
    """What is left of one row's outputs without its leaves."""
    row = train.take(np.arange(1))
    added = np.reshape(
        [values[leaf] for values, [leaf] in zip(trees.values, trees.apply(row), strict=True)], (-1, _width(parts.head))
    )
    return replace(trees, start=np.ravel(raw(parts.transform(row.features))) - added.sum(axis=0))


def _lightgbm(parts: Parts, train: Rows) -> Trees:
    head, width = parts.head, _width(parts.head)
    text = head.booster_.model_to_string()
    settings = dict(re.findall(r"^\[(\w+): (.*)\]$", text, re.MULTILINE))
    values = [np.array(line.split(), float) for line in re.findall(r"^leaf_value=(.*)$", text, re.MULTILINE)]
    # LightGBM adds its start to the first round's leaves, and takes it before it weighs up the positive class.
    weights = train.weights
    if settings["is_unbalance"] == "1" or settings["scale_pos_weight"] != "1":
        weights = np.ones(len(train))
    if train.labels.dtype.kind == "f":
        start = np.array([np.average(train.labels, weights=weights)])
    else:
        logs = np.log(np.bincount(train.labels, weights) / weights.sum())
        start = logs if width > 1 else np.diff(logs)
    start = start * (settings["boost_from_average"] == "1")
    values[:width] = [first - shift for first, shift in zip(values, start, strict=False)]
    l2 = float(settings["lambda_l2"])
    return Trees(
        _applying(parts, lambda x: head.predict(x, pred_leaf=True)),
        values,
        start,
        float(settings["learning_rate"]),
        (l2, l2 + float(settings["cat_l2"])) if boosters.category_positions(head) else (l2,),
        float(settings["lambda_l1"]),
        width / max(width - 1, 1),
    )


def _xgboost(parts: Parts, train: Rows) -> Trees:
    head, width = parts.head, _width(parts.head)
    stored = json.loads(head.get_booster().save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    kept = stored[: width * (getattr(head, "best_iteration", len(stored)) + 1)]
    values = [np.where(np.array(tree["left_children"]) == -1, tree["split_conditions"], 0.0) for tree in kept]
    settings = {name: value for name, value in head.get_params().items() if value is not None}
    rate, l2, l1 = (
        float(settings.get(name, settings.get(alias, usual)))
        for name, alias, usual in (
            ("learning_rate", "eta", 0.3),
            ("reg_lambda", "lambda", 1),
            ("reg_alpha", "alpha", 0),
        )
    )
    trees = Trees(_applying(parts, head.apply), values, np.zeros(width), rate, (l2,), l1, min(width, 2))
    return _start(parts, trees, train, lambda x: head.predict(x, output_margin=True))


def _classic(parts: Parts, train: Rows) -> Trees:
    head, width = parts.head, _width(parts.head)
    values = [
        head.learning_rate * tree.tree_.value.ravel() * (tree.tree_.children_left == -1)
        for tree in head.estimators_.ravel()
    ]
    trees = Trees(
        _applying(parts, head.apply),
        values,
        np.zeros(width),
        head.learning_rate,
        curvature_factor=width / max(width - 1, 1),
    )
    return _start(parts, trees, train, getattr(head, "decision_function", head.predict))


def _histogram(parts: Parts, train: Rows) -> Trees:
    """It has no `apply`, so a copy gets each leaf's number as that leaf's value."""
    head, numbered, values = parts.head, copy.deepcopy(parts.head), []
    numbered._baseline_prediction = np.zeros_like(head._baseline_prediction)
    for tree in (tree for trees in numbered._predictors for tree in trees):
        values.append(tree.nodes["value"] * tree.nodes["is_leaf"])
        tree.nodes["value"] = np.arange(len(tree.nodes))

    def apply(features: Any) -> Array:
        return np.diff(np.stack(list(numbered._staged_raw_predict(features)), axis=1), axis=1, prepend=0)

    return Trees(
        _applying(parts, apply),
        values,
        head._baseline_prediction.ravel(),
        head.learning_rate,
        (head.l2_regularization,),
    )
