"""The linear head of a scikit-learn model whose objective is known."""

import numpy as np

from datablame.data.rows import Dataset, Rows
from datablame.errors import DataError
from datablame.models.linear import objectives
from datablame.models.linear_head import LinearHead
from datablame.models.pipeline.inputs import feature_names
from datablame.models.pipeline.parts import Parts, quietly, resamples
from datablame.models.pipeline.prediction import Judge
from datablame.models.sklearn.refit import ScikitRefit, label_users, why_no_refit
from datablame.numerics import centring
from datablame.numerics.arrays import Array, Matrix, as_matrix, with_ones
from datablame.numerics.objective import MAX_PARAMETERS, Objective
from datablame.store.cache import Cache


def row_weights(parts: Parts, labels: Array, weights: Array) -> Array:
    """Sample weight times class weight."""
    by_class = objectives.class_weights(parts.head, labels, weights)
    return weights if by_class is None else np.asarray(weights * by_class[labels])


def find_spec(parts: Parts, train: Rows) -> objectives.Spec | str:
    """The head's objective, or why the model has no linear head."""
    spec = objectives.recognise(parts.head, train.weights)
    if isinstance(spec, str):
        return spec
    if any(map(resamples, parts.steps)):
        return "the pipeline resamples its rows, so the model was not fitted on them one for one"
    if (size := objectives.parameters(parts.head).size) > MAX_PARAMETERS and (
        spec.l1_ratio or not spec.strength or spec.rounded
    ):
        return (
            f"the model has {size:,} parameters, and beyond {MAX_PARAMETERS:,} it takes a smooth loss with an L2 "
            "penalty"
        )
    return spec


def build(
    parts: Parts, spec: objectives.Spec, judge: Judge, refit: ScikitRefit, data: Dataset, cache: Cache
) -> LinearHead:
    train, intercept = data.train, objectives.has_intercept(parts.head)
    # A target encoder hands the head cross-fitted features, which only fitting it again can give.
    encoder, encoded = refit.encoded()

    def columns(features: Matrix) -> Matrix:
        return with_ones(as_matrix(features)) if intercept else as_matrix(features)

    features, theta = columns(encoded), objectives.parameters(parts.head)
    if features.shape[1] != len(theta):
        theta = np.zeros((features.shape[1], theta.shape[1]))
    l2, l1 = spec.penalties(len(theta), intercept)
    centred = centring.find(features, is_penalised=(l2 > 0) | (l1 > 0))
    if centred is not None:
        features, theta = centred.features(features), centred.apply(theta)

    def design(rows: Rows) -> Matrix:
        found = columns(encoder.transform(rows.features))
        return found if centred is None else centred.features(found)

    weights = row_weights(parts, train.labels, train.weights)
    objective = Objective(features, fitted_labels(parts, train), weights, spec.loss, l2, l1)
    names = feature_names(encoder, train.features, len(theta) - intercept) + ["intercept"] * intercept
    if theta.shape[1] > 1:
        names = [f"{name} [{label}]" for name in names for label in data.classes]
    by_class = objectives.class_weights(parts.head, train.labels, train.weights)
    users = sorted({type(step).__name__ for step in label_users(parts.steps)})
    return LinearHead(
        objective,
        theta,
        judge.measure(spec.loss, theta.shape[1]),
        design,
        names,
        train,
        cache,
        f"the pipeline's {' and '.join(users)}, which uses the label," if users else None,
        spec.rounded,
        terms=lambda rows: (
            fitted_labels(parts, rows),
            rows.weights * (1 if by_class is None else by_class[rows.labels]),
        ),
        can_retrain=why_no_refit(parts, train) is None,
        centring=centred,
    )


def fitted_labels(parts: Parts, train: Rows) -> Array:
    """The labels as the head saw them."""
    if parts.label_transform is None:
        return train.labels
    with quietly():
        labels = parts.label_transform.forward(train.labels)
    if not np.isfinite(labels).all():
        position = int(np.isfinite(labels).argmin())
        raise DataError(
            f"Row {train.ids[position]} has the label {train.labels[position]:g}, which has no "
            f"{parts.label_transform.name}; choose another label transform, or remove the row."
        )
    return labels
