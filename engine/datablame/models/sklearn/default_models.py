"""The models that datablame trains when none is given, and the encoding that they share."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import ensemble, linear_model, neighbors
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from datablame.data.media import is_vector
from datablame.data.rows import Dataset, Rows, take
from datablame.data.splits import validation_splits
from datablame.errors import DataError, first_line
from datablame.models.pipeline.parts import Parts, quietly
from datablame.models.pipeline.prediction import judge_for
from datablame.models.sklearn.refit import rough_fit_seconds
from datablame.numerics.arrays import Matrix
from datablame.progress import expect

MAX_CATEGORIES = 100
"""Each text column keeps its commonest values, and the rest share one feature."""

_ENCODER_ROWS = 100_000
_TUNING_ROWS = 3000
# A nearly unpenalised classifier is confidently wrong on rare rows and slow to converge, so the grid stops short.
_PENALTIES = {"C": (0.01, 0.1, 1.0, 10.0), "alpha": (1000.0, 100.0, 10.0, 1.0, 0.1)}


def _linear(classes: bool, rows: int, seed: int) -> Any:
    return linear_model.LogisticRegression(max_iter=1000) if classes else linear_model.Ridge()


def _forest(classes: bool, rows: int, seed: int) -> Any:
    kind = ensemble.RandomForestClassifier if classes else ensemble.RandomForestRegressor
    return kind(min_samples_leaf=3, max_features="sqrt" if classes else 0.5, random_state=seed)


def _boosting(classes: bool, rows: int, seed: int) -> Any:
    kind = ensemble.HistGradientBoostingClassifier if classes else ensemble.HistGradientBoostingRegressor
    leaf = int(np.clip(rows // 10, 1, 20))
    return kind(early_stopping=False, min_samples_leaf=leaf, l2_regularization=1.0, random_state=seed)


def _neighbours(classes: bool, rows: int, seed: int) -> Any:
    kind = neighbors.KNeighborsClassifier if classes else neighbors.KNeighborsRegressor
    return kind(n_neighbors=int(np.clip(rows // 3, 1, 15)), algorithm="brute")


HEADS: dict[str, Callable[[bool, int, int], Any]] = {
    "linear": _linear,
    "forest": _forest,
    "boosting": _boosting,
    "neighbours": _neighbours,
}


def encoder(features: Any, dense: bool = False) -> Any:
    """Numbers imputed and standardised, and everything else one-hot. An embedding keeps its shape."""
    if sparse.issparse(features):
        return MaxAbsScaler()
    numbers = make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler())
    if not isinstance(features, pd.DataFrame):
        return numbers
    vectors = [name for name in features if is_vector(name)]
    numeric = [name for name in features if features[name].dtype.kind in "iufb" and not is_vector(name)]
    text = [name for name in features if features[name].dtype.kind not in "iufb"]
    one_hot = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=MAX_CATEGORIES)
    groups = [
        group
        for group in (("numbers", numbers, numeric), ("categories", one_hot, text), ("vectors", "passthrough", vectors))
        if group[2]
    ]
    return ColumnTransformer(groups, sparse_threshold=0 if dense else 0.1)


def train(name: str, data: Dataset, seed: int) -> Pipeline:
    rows, classes = data.train, data.task == "classification"
    expect(
        "Training a model",
        0.1 + min(1.5e-6 * rows.features.size, 5 + 2e-7 * rows.features.size)
        if name == "linear"
        else rough_fit_seconds(rows),
    )
    steps, head = encoder(rows.features, dense=name != "linear"), HEADS[name](classes, len(rows), seed)
    labels = data.classes[rows.labels] if classes else rows.labels
    if classes and labels.dtype.kind not in "biu":
        labels = labels.astype(str).astype(object)
    try:
        with quietly():
            if len(rows) <= _ENCODER_ROWS:
                encoded = steps.fit_transform(rows.features)
            else:
                sample = np.sort(np.random.default_rng(seed).permutation(len(rows))[:_ENCODER_ROWS])
                encoded = Parts((steps.fit(take(rows.features, sample)),), None).transform(rows.features)
            if name == "linear":
                with threadpool_limits(1):  # Small products only get in each other's way.
                    head.set_params(**_best_penalty(head, encoded, rows, classes, seed))
            with threadpool_limits(1 if name == "linear" and encoded.size < 5_000_000 else None):
                head.fit(encoded, labels, **_weighted(rows))
    except (ValueError, TypeError) as error:
        raise DataError(
            f"No {name} model could be trained ({first_line(error)}); check the features, or choose another."
        ) from error
    return Pipeline([("encode", steps), ("model", head)])


def _weighted(rows: Rows) -> dict[str, Any]:
    return {} if (rows.weights == 1).all() else {"sample_weight": rows.weights}


def _best_penalty(head: Any, encoded: Matrix, rows: Rows, classes: bool, seed: int) -> dict[str, float]:
    """The penalty with the lowest three-fold loss on a seeded sample. Weights set its scale."""
    sample = np.sort(np.random.default_rng(seed).permutation(len(rows))[:_TUNING_ROWS])
    rows, encoded = rows.take(sample), encoded[sample]
    name, scale = ("C", 1 / rows.weights.mean()) if classes else ("alpha", rows.weights.mean())
    totals = dict.fromkeys(_PENALTIES[name], 0.0)
    for fit, judged in validation_splits(rows, 3, seed):
        present = np.unique(rows.labels[fit])
        if len(present) < 2:
            continue
        judged = judged[np.isin(rows.labels[judged], present)] if classes else judged
        labels = np.searchsorted(present, rows.labels[judged]) if classes else rows.labels[judged]
        for value in totals if len(judged) else ():
            trial = clone(head).set_params(**{name: value * scale})
            trial.fit(encoded[fit], rows.labels[fit], sample_weight=rows.weights[fit])
            losses = judge_for(Parts((), trial))(trial, encoded[judged], labels).losses
            totals[value] += float(rows.weights[judged] @ losses)
    return {name: float(scale * (min(totals, key=totals.__getitem__) if any(totals.values()) else 1.0))}
