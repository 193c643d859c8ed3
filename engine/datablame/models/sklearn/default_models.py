"""The scikit-learn models that datablame trains when none is given."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize
from sklearn import ensemble, linear_model, neighbors
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from datablame.data.rows import Dataset, Rows, take
from datablame.data.splits import draws, validation_splits
from datablame.data.target_types.protocol import TaskName
from datablame.errors import DataError, first_line
from datablame.models.default_encoding import make_encoder
from datablame.models.pipeline.bound import rough_fit_seconds
from datablame.models.pipeline.parts import Parts, quietly
from datablame.models.pipeline.trainer import trees_in_parallel
from datablame.numerics.arrays import Array, Matrix, as_matrix, squared_norms, with_ones
from datablame.numerics.threads import one_thread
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
"""More would hardly change the scales or the common categories."""
_MAX_TUNING_ROWS = 3000
"""The grid's steps of ten are coarser than this sample's noise."""
# A nearly unpenalised classifier is confidently wrong on rare rows and slow to converge, so the grid stops short.
_CS, _ALPHAS = (0.01, 0.1, 1.0, 10.0), (1000.0, 100.0, 10.0, 1.0, 0.1)
_AS_GOOD = 1.002
"""The strongest penalty whose loss is within this of the least wins, so that noise does not choose on a plateau."""
_ROUGHLY = {"ftol": 1e-4, "maxiter": 200, "maxcor": 5}
"""For L-BFGS. A closer fit would take longer and rank the penalties alike."""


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
                with one_thread():
                    head.set_params(**_best_penalty(encoded, rows, seed=seed))
            with one_thread() if is_linear and encoded.size < 5_000_000 else trees_in_parallel(head, len(rows)):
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


def _fit_transform(encoder: Any, rows: Rows, seed: int) -> Any:
    """All rows encoded. Of very many, the encoder is fitted on a sample."""
    if len(rows) <= _MAX_ENCODER_ROWS:
        return encoder.fit_transform(rows.features)
    sample = np.sort(np.random.default_rng(seed).permutation(len(rows))[:_MAX_ENCODER_ROWS])
    encoder.fit(take(rows.features, sample))
    return Parts((encoder,), None).transform(rows.features)


def _best_penalty(encoded: Matrix, rows: Rows, *, seed: int) -> dict[str, float]:
    """The setting with the lowest three-fold loss on a seeded sample. The mean weight sets its scale."""
    counted = np.flatnonzero(rows.shares)
    sample = np.sort(counted[np.argsort(draws(rows, seed)[counted])[:_MAX_TUNING_ROWS]])
    rows, scale = rows.take(sample), float(rows.weights[sample].mean()) or 1.0
    has_classes = bool(len(rows.target_type.classes))
    losses = _validation_losses(with_ones(as_matrix(encoded[sample])), rows, seed)
    totals: dict[float, float] = {}
    for value in _CS if has_classes else _ALPHAS:  # From the strongest penalty down, until the loss has clearly turned.
        totals[value] = losses(1 / value if has_classes else 2 * value)
        if totals[value] > _AS_GOOD * min(totals.values()):
            break
    least = min(totals.values())
    best = next(value for value, total in totals.items() if total <= _AS_GOOD * least) if least else 1.0
    return {"C": best / scale} if has_classes else {"alpha": best * scale}


def _validation_losses(features: Matrix, rows: Rows, seed: int) -> Callable[[float], float]:
    """From an L2 penalty to the summed loss of the rows that each fold holds out.

    The folds are fitted as one problem, each time from the last solution, and only closely enough to rank penalties.
    """
    target_type, strata, folds = rows.target_type, rows.strata, validation_splits(rows, 3, seed)
    loss, labels, x = target_type.loss, rows.labels, features.astype(np.float32)
    if not len(target_type.classes):
        labels = (labels - labels.mean()) / (labels.std() or 1.0)
    fitted, judged = np.zeros((2, len(folds), len(rows)), np.float32)
    for fold, (train, held_out) in enumerate(folds):
        known = held_out[np.isin(strata[held_out], strata[train])]
        for weights, positions in ((fitted, train), (judged, known)):
            weights[fold, positions] = len(rows) * rows.shares[positions]
    solution = np.zeros((x.shape[1], len(folds) * target_type.output_count))
    at_zero = loss.curvature_diagonal(np.zeros((1, target_type.output_count)), labels[:1]).mean()
    curvatures = at_zero / 4 * squared_norms(x.T)[:, None]  # Roughly, since folds have fewer rows, and surer ones.

    def outputs(theta: Array) -> Array:
        """(folds, rows, outputs)"""
        return np.asarray(x @ theta.astype(np.float32)).reshape(len(rows), len(folds), -1).swapaxes(0, 1).copy()

    def objective(scaled: Array, penalties: Array, scales: Array) -> tuple[float, Array]:
        theta = scaled.reshape(solution.shape) * scales
        z, pull = outputs(theta), penalties * theta
        slopes = (fitted[..., None] * loss.gradient(z, labels)).swapaxes(0, 1).astype(np.float32, order="C")
        value = (fitted * loss.value(z, labels)).sum(dtype=float) + (pull * theta).sum() / 2
        return value, ((x.T @ slopes.reshape(len(rows), -1) + pull) * scales).ravel()

    def losses(penalty: float) -> float:
        penalties = np.r_[np.full(len(solution) - 1, penalty), 0][:, None]  # None on the intercepts.
        scales = (curvatures + penalties) ** -0.5  # So that rare categories converge as soon as the other columns.
        start = (solution / scales).ravel()
        found = optimize.minimize(objective, start, (penalties, scales), "L-BFGS-B", jac=True, options=_ROUGHLY)
        solution[:] = found.x.reshape(solution.shape) * scales
        return float((judged * loss.value(outputs(solution), labels)).sum())

    return losses if judged.any() else lambda _: 0.0
