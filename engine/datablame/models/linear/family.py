"""What a known objective adds to a scikit-learn pipeline: a linear head, a fast refit and a sharper fit check."""

from dataclasses import replace
from functools import cache as once
from functools import partial
from typing import Any

import numpy as np
from sklearn.feature_selection import SelectorMixin

from datablame.data.rows import Dataset, Rows
from datablame.models.boosters.registry import head_of
from datablame.models.capabilities import LINEAR_HEAD, REFIT
from datablame.models.capabilities.linear_head import LinearHead
from datablame.models.capabilities.linear_objective import LINEAR_OBJECTIVE, LinearObjective
from datablame.models.family import Family
from datablame.models.linear import fit_check, objectives
from datablame.models.linear.refit import LinearRefitter
from datablame.models.model import Model
from datablame.models.pipeline.bound import PIPELINE, BoundPipeline, supervised_steps
from datablame.models.pipeline.inputs import feature_names
from datablame.models.pipeline.parts import Parts, fits_intercept, fitted_labels, linear_parameters
from datablame.numerics.arrays import Array, Matrix, as_matrix, with_ones
from datablame.numerics.linear import centring
from datablame.numerics.losses import ROUNDED_HINGE
from datablame.numerics.objective import MAX_PARAMETERS_WITH_CORNER, Objective
from datablame.remarks import Remark


def _extend(model: Model) -> Model:
    if not model.has(PIPELINE):
        return model
    pipeline = model.get(PIPELINE)
    objective = objectives.of_pipeline(pipeline.parts, pipeline.data.train)
    if isinstance(objective, str):
        return model.with_offers({LINEAR_OBJECTIVE: objective, LINEAR_HEAD: objective})
    head = once(partial(_build_head, pipeline, objective))
    model = model.with_offers({LINEAR_OBJECTIVE: lambda: objective, LINEAR_HEAD: head})
    # Solving the objective again is a true refit only if no step before the head uses the label.
    if pipeline.why_no_refit is not None or supervised_steps(pipeline.parts.steps):
        return model
    if objective.loss is ROUNDED_HINGE and linear_parameters(pipeline.parts.head).size > MAX_PARAMETERS_WITH_CORNER:
        return model

    def check() -> list[Remark]:
        return [] if pipeline.is_fitted_here else fit_check.check(pipeline, objective, head())

    refit = once(lambda: LinearRefitter(head(), pipeline.scorer))
    return replace(model.with_offers({REFIT: refit}), check=check)


# The linear head of a scikit-learn model whose objective is known.


def _build_head(pipeline: BoundPipeline, objective: LinearObjective) -> LinearHead:
    parts, train = pipeline.parts, pipeline.data.train
    has_intercept = fits_intercept(parts.head)
    # A target encoder hands the head cross-fitted features, which only fitting it again can give.
    refitted, encoded = pipeline.refit.fit_steps()

    def as_design(features: Any) -> Matrix:
        return with_ones(as_matrix(features)) if has_intercept else as_matrix(features)

    features, theta = as_design(encoded), linear_parameters(parts.head)
    if features.shape[1] != len(theta):  # A selector chose another number of columns this time.
        theta = np.zeros((features.shape[1], theta.shape[1]))
    l2, l1 = objective.penalties(len(theta), has_intercept)
    centred = centring.find(features, is_penalised=(l2 > 0) | (l1 > 0))
    if centred is not None:
        features, theta = centred.features(features), centred.apply(theta)
    if objectives.is_minimum_norm(objective, train, theta.size):
        strength = objectives.vanishing_penalty(features, train.weights)
        l2, l1 = replace(objective, strength=strength).penalties(len(theta), has_intercept)
    by_class = head_of(parts.head).class_weights(train.labels, train.weights)

    def design(rows: Rows) -> Matrix:
        matrix = as_design(refitted.transform(rows.features))
        return matrix if centred is None else centred.features(matrix)

    def terms(rows: Rows) -> tuple[Array, Array]:
        return fitted_labels(parts, rows), rows.weights if by_class is None else rows.weights * by_class[rows.labels]

    labels, weights = terms(train)
    return LinearHead(
        objective=Objective(features, labels, weights, loss=objective.loss, l2=l2, l1=l1),
        given_theta=theta,
        target_loss=pipeline.scorer.target_loss(objective.loss, theta.shape[1]),
        design=design,
        parameter_names=_parameter_names(refitted, pipeline.data, theta),
        train=train,
        cache=pipeline.cache,
        fixed_part=_fixed_part(parts),
        only_selects=all(isinstance(step, SelectorMixin) for step in supervised_steps(parts.steps)),
        terms=terms,
        can_retrain=pipeline.why_no_refit is None,
        centring=centred,
    )


def _parameter_names(parts: Parts, data: Dataset, theta: Array) -> list[str]:
    """One for each entry of θ, row by row."""
    if fits_intercept(parts.head):
        names = [*feature_names(parts, data.train.features, len(theta) - 1), "intercept"]
    else:
        names = feature_names(parts, data.train.features, len(theta))
    if theta.shape[1] == 1:
        return names
    return [f"{name} [{label}]" for name in names for label in data.classes]


def _fixed_part(parts: Parts) -> str | None:
    """The steps that real retraining would fit again, for a sentence."""
    names = sorted({type(step).__name__ for step in supervised_steps(parts.steps)})
    return f"the pipeline's {' and '.join(names)}, which uses the label," if names else None


LINEAR = Family(extend=_extend)
