"""The scikit-learn models that datablame trains when none is given."""

from typing import Any

import numpy as np
from sklearn import ensemble, linear_model, neighbors
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from datablame.data.rows import Dataset, Rows, take
from datablame.data.splits import validation_splits
from datablame.data.target_types.protocol import TaskName
from datablame.errors import DataError, first_line
from datablame.models.default_encoding import make_encoder
from datablame.models.pipeline.bound import rough_fit_seconds
from datablame.models.pipeline.parts import Parts, quietly
from datablame.models.pipeline.scorers import scorer_for
from datablame.numerics.arrays import Array, Matrix
from datablame.progress import expect

_HEADS: dict[str, dict[TaskName, Any]] = {
    "linear": {
        "classification": linear_model.LogisticRegression(max_iter=1000),
        "regression": linear_model.Ridge(),
    },
    "forest": {
        "classification": ensemble.RandomForestClassifier(min_samples_leaf=3, max_features="sqrt"),
        "regression": ensemble.RandomForestRegressor(min_samples_leaf=3, max_features=0.5),
    },
    "boosting": {
        "classification": ensemble.HistGradientBoostingClassifier(early_stopping=False, l2_regularization=1.0),
        "regression": ensemble.HistGradientBoostingRegressor(early_stopping=False, l2_regularization=1.0),
    },
    "neighbours": {
        "classification": neighbors.KNeighborsClassifier(algorithm="brute"),
        "regression": neighbors.KNeighborsRegressor(algorithm="brute"),
    },
}
NAMES = tuple(_HEADS)

_MAX_ENCODER_ROWS = 100_000
_MAX_TUNING_ROWS = 3000
"""The grid takes a dozen fits, and its steps of ten are coarser than this sample's noise."""
# A nearly unpenalised classifier is confidently wrong on rare rows and slow to converge, so the grid stops short.
_PENALTY_GRIDS = {"C": (0.01, 0.1, 1.0, 10.0), "alpha": (1000.0, 100.0, 10.0, 1.0, 0.1)}


def train(name: str, data: Dataset, seed: int) -> Pipeline:
    """The default encoding and the named head, fitted on the training rows."""
    rows, is_linear = data.train, name == "linear"
    expect("Training a model", _linear_fit_seconds(rows) if is_linear else rough_fit_seconds(rows))
    encoder = make_encoder(rows.features, dense=not is_linear)
    head = clone(_HEADS[name][data.task]).set_params(**_settings(name, len(rows), seed))
    fit_arguments = {} if (rows.weights == 1).all() else {"sample_weight": rows.weights}
    try:
        with quietly():
            encoded = _fit_transform(encoder, rows, seed)
            if is_linear:
                with threadpool_limits(1):  # Small products only get in each other's way.
                    head.set_params(**_best_penalty(head, encoded, rows, seed=seed))
            with threadpool_limits(1 if is_linear and encoded.size < 5_000_000 else None):
                head.fit(encoded, data.target_type.for_estimator(rows.labels), **fit_arguments)
    except (ValueError, TypeError) as error:
        raise DataError(
            f"No {name} model could be trained ({first_line(error)}); check the features, or choose another."
        ) from error
    return Pipeline([("encode", encoder), ("model", head)])


def _settings(name: str, row_count: int, seed: int) -> dict[str, int]:
    """Those that depend on the study."""
    by_name = {
        "linear": {},
        "forest": {"random_state": seed},
        "boosting": {"random_state": seed, "min_samples_leaf": int(np.clip(row_count // 10, 1, 20))},
        "neighbours": {"n_neighbors": int(np.clip(row_count // 3, 1, 15))},
    }
    return by_name[name]


def _linear_fit_seconds(rows: Rows) -> float:
    cells: int = rows.features.size
    return 0.1 + min(1.5e-6 * cells, 5 + 2e-7 * cells)


def _sample(count: int, size: int, seed: int) -> Array:
    return np.sort(np.random.default_rng(seed).permutation(count)[:size])


def _fit_transform(encoder: Any, rows: Rows, seed: int) -> Any:
    """All rows encoded. Of very many, the encoder is fitted on a sample."""
    if len(rows) <= _MAX_ENCODER_ROWS:
        return encoder.fit_transform(rows.features)
    encoder.fit(take(rows.features, _sample(len(rows), _MAX_ENCODER_ROWS, seed)))
    return Parts((encoder,), None).transform(rows.features)


def _best_penalty(head: Any, encoded: Matrix, rows: Rows, *, seed: int) -> dict[str, float]:
    """The setting with the lowest three-fold loss on a seeded sample. The mean weight sets its scale."""
    sample = _sample(len(rows), _MAX_TUNING_ROWS, seed)
    rows, encoded, target_type = rows.take(sample), encoded[sample], rows.target_type
    name, scale = "alpha", rows.weights.mean()
    if hasattr(head, "C"):  # Each fit starts from the last, and need only be close enough to rank the penalties.
        name, scale, head = "C", 1 / scale, clone(head).set_params(warm_start=True, tol=3e-4)
    strata, folds = target_type.strata(rows.labels), []
    for train, held_out in validation_splits(rows, 3, seed):
        validation = held_out[np.isin(strata[held_out], strata[train])]
        if len(np.unique(rows.labels[train])) > 1 and len(validation):
            folds.append((clone(head), train, validation))

    def loss(value: float, candidate: Any, train: Array, validation: Array) -> float:
        candidate.set_params(**{name: value * scale})
        candidate.fit(encoded[train], rows.labels[train], sample_weight=rows.weights[train])
        scorer, seen = scorer_for(Parts((), candidate), len(target_type.classes)), rows.labels[train]
        scored = scorer.predict(
            candidate, encoded[validation], rows.labels[validation], seen_classes=target_type.seen_classes(seen)
        )
        return float(rows.weights[validation] @ scored.losses)

    totals: dict[float, float] = {}
    for value in _PENALTY_GRIDS[name]:  # From the strongest penalty down, until the loss has clearly turned.
        totals[value] = sum(loss(value, *fold) for fold in folds)
        if totals[value] > 1.01 * min(totals.values()):
            break
    best = min(totals, key=totals.__getitem__) if any(totals.values()) else 1.0
    return {name: float(scale * best)}
