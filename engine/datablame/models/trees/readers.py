"""The trees of XGBoost, LightGBM and scikit-learn's two kinds of boosting, in one form."""

import copy
import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from datablame.data.rows import Rows
from datablame.models.leaves import Trees
from datablame.models.pipeline import boosters
from datablame.models.pipeline.parts import Parts, quietly
from datablame.numerics.arrays import Array


def read_trees(parts: Parts, train: Rows) -> Trees:
    """`train` has the labels and the weights as the head saw them."""
    library = boosters.library(parts.head)
    if library == "lightgbm":
        return _lightgbm(parts, train)
    if library == "xgboost":
        return _xgboost(parts, train)
    if hasattr(parts.head, "_predictors"):
        return _histogram_gradient_boosting(parts)
    return _gradient_boosting(parts, train)


def _lightgbm(parts: Parts, train: Rows) -> Trees:
    head, output_count = parts.head, train.target_type.output_count
    text = head.booster_.model_to_string()
    settings = dict(re.findall(r"^\[(\w+): (.*)\]$", text, re.MULTILINE))
    values = [np.array(line.split(), float) for line in re.findall(r"^leaf_value=(.*)$", text, re.MULTILINE)]
    # LightGBM adds its start to the first round's leaves, and takes it before it weighs up the positive class.
    start = np.zeros(output_count)
    if settings["boost_from_average"] == "1":
        is_reweighted = settings["is_unbalance"] == "1" or settings["scale_pos_weight"] != "1"
        start = train.target_type.constant_scores(train.labels, np.ones(len(train)) if is_reweighted else train.weights)
    for output in range(output_count):
        values[output] -= start[output]
    l2 = [float(settings["lambda_l2"])]
    if boosters.category_positions(head):
        l2.append(l2[0] + float(settings["cat_l2"]))
    return Trees(
        apply=_on_rows(parts, lambda features: head.predict(features, pred_leaf=True)),
        values=values,
        start=start,
        rate=float(settings["learning_rate"]),
        l2=tuple(l2),
        l1=float(settings["lambda_l1"]),
        curvature_factor=output_count / max(output_count - 1, 1),
    )


def _xgboost(parts: Parts, train: Rows) -> Trees:
    head, output_count = parts.head, train.target_type.output_count
    stored = json.loads(head.get_booster().save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    used = stored[: output_count * (getattr(head, "best_iteration", len(stored)) + 1)]
    settings = {name: value for name, value in head.get_params().items() if value is not None}
    trees = Trees(
        apply=_on_rows(parts, lambda features: boosters.xgboost_leaves(head, features)),
        values=[np.where(np.array(tree["left_children"]) == -1, tree["split_conditions"], 0.0) for tree in used],
        start=np.zeros(output_count),
        rate=float(settings.get("learning_rate", settings.get("eta", 0.3))),
        l2=(float(settings.get("reg_lambda", settings.get("lambda", 1))),),
        l1=float(settings.get("reg_alpha", settings.get("alpha", 0))),
        curvature_factor=min(output_count, 2),
    )
    return _with_start(trees, parts, train, raw_scores=lambda features: head.predict(features, output_margin=True))


def _gradient_boosting(parts: Parts, train: Rows) -> Trees:
    head, output_count = parts.head, train.target_type.output_count
    structures = [estimator.tree_ for estimator in head.estimators_.ravel()]
    trees = Trees(
        apply=_on_rows(parts, head.apply),
        values=[np.where(tree.children_left == -1, head.learning_rate * tree.value.ravel(), 0) for tree in structures],
        start=np.zeros(output_count),
        rate=head.learning_rate,
        curvature_factor=output_count / max(output_count - 1, 1),
    )
    return _with_start(trees, parts, train, raw_scores=getattr(head, "decision_function", head.predict))


def _histogram_gradient_boosting(parts: Parts) -> Trees:
    """It has no `apply`, so a copy gets each leaf's number as that leaf's value."""
    head, numbered = parts.head, copy.deepcopy(parts.head)
    numbered._baseline_prediction = np.zeros_like(head._baseline_prediction)
    values = []
    for trees_of_round in numbered._predictors:
        for tree in trees_of_round:
            values.append(np.where(tree.nodes["is_leaf"], tree.nodes["value"], 0))
            tree.nodes["value"] = np.arange(len(tree.nodes))

    def apply(features: Any) -> Array:
        running_sums = np.stack(list(numbered._staged_raw_predict(features)), axis=1)
        return np.diff(running_sums, axis=1, prepend=0)

    return Trees(
        apply=_on_rows(parts, apply),
        values=values,
        start=head._baseline_prediction.ravel(),
        rate=head.learning_rate,
        l2=(head.l2_regularization,),
    )


def _on_rows(parts: Parts, apply: Callable[[Any], Array]) -> Callable[[Rows], Array]:
    """From the head's `apply` to a function that takes rows and returns their leaves, (trees, rows)."""

    def leaves_of(rows: Rows) -> Array:
        with quietly():
            leaves = np.reshape(apply(parts.transform(rows.features)), (len(rows), -1))
        return np.ascontiguousarray(leaves.T, np.int32)

    return leaves_of


def _with_start(trees: Trees, parts: Parts, train: Rows, *, raw_scores: Callable[[Any], Array]) -> Trees:
    """The start is what is left of one row's raw scores without its leaves."""
    row = train.take(np.arange(1))
    leaf_values = [values[leaf] for values, [leaf] in zip(trees.values, trees.apply(row), strict=True)]
    from_leaves = np.reshape(leaf_values, (-1, len(trees.start))).sum(axis=0)
    return replace(trees, start=np.ravel(raw_scores(parts.transform(row.features))) - from_leaves)
