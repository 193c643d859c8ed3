"""How an estimator's training loss differs from the usual one: class weights, and quantiles."""

import re
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from datablame.models.pipeline import boosters
from datablame.models.pipeline.class_weights import class_weights
from datablame.numerics.arrays import Array

_MEDIAN_LOSS = re.compile(r"reg:absoluteerror|absolute_error|mean_absolute_error|(regression_)?l1|mae", re.IGNORECASE)


def class_factors(estimator: Any, labels: Array, weights: Array) -> Array:
    """The factor on each row's weight, for labels that are positions among the estimator's classes."""
    if boosters.library(estimator) == "catboost":
        by_class = estimator.get_all_params().get("class_weights")
        return np.ones(len(labels)) if by_class is None else np.asarray(by_class, float)[labels]
    settings = estimator.get_params(deep=False) if hasattr(estimator, "get_params") else {}
    if settings.get("is_unbalance") or settings.get("class_weight") == "balanced_subsample":
        return np.asarray(compute_sample_weight("balanced", labels))
    factors = class_weights(estimator, labels, weights)
    if factors is None:
        factors = np.ones(len(estimator.classes_))
    if len(factors) == 2:
        factors[1] *= settings.get("scale_pos_weight") or 1
    return np.asarray(factors[labels])


def quantile(estimator: Any) -> float | None:
    """The quantile that a boosted regressor was trained for, which is 0.5 for the absolute error."""
    is_catboost = boosters.library(estimator) == "catboost"
    settings = estimator.get_all_params() if is_catboost else estimator.get_params(deep=False)
    loss = str(settings.get("loss_function") or settings.get("objective") or settings.get("loss"))
    if _MEDIAN_LOSS.fullmatch(loss):
        return 0.5
    if "quantile" not in loss.lower():
        return None
    if is_catboost:
        stated = re.search(r"alpha=([\d.]+)", loss)
        return float(stated[1]) if stated else 0.5
    for name in ("quantile_alpha", "quantile", "alpha"):
        if settings.get(name) is not None:
            return float(np.ravel(settings[name])[0])
    return 0.9  # LightGBM's default.
