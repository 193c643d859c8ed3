"""Which objective each scikit-learn linear model minimises.

Types are matched exactly, since a subclass may change the objective. What is not listed is never guessed.
"""

from typing import Any

import numpy as np
from sklearn import linear_model, svm

from datablame.data.rows import Rows
from datablame.models.capabilities.linear_objective import LinearObjective
from datablame.models.pipeline.parts import WHY_NOT_RESAMPLED, Parts, linear_parameters, resamples
from datablame.models.pipeline.regressor_scorer import training_deviance
from datablame.numerics import losses
from datablame.numerics.arrays import Array, Matrix, weighted_gram
from datablame.numerics.objective import MAX_PARAMETERS

_SQUARED_ERROR = losses.SquaredError()
_CLASSIFIER_LOSSES: dict[str, losses.Loss] = {
    "log_loss": losses.LOGISTIC,
    "hinge": losses.ROUNDED_HINGE,
    "squared_hinge": losses.SQUARED_HINGE,
    "modified_huber": losses.MODIFIED_HUBER,
}
_GLMS = (linear_model.PoissonRegressor, linear_model.GammaRegressor, linear_model.TweedieRegressor)


def of_pipeline(parts: Parts, train: Rows) -> LinearObjective | str:
    """The head's objective on these rows, or why the model has no linear head."""
    objective = of_head(parts.head, train.weights)
    if isinstance(objective, str):
        return objective
    if any(map(resamples, parts.steps)):
        return WHY_NOT_RESAMPLED
    size = linear_parameters(parts.head).size
    is_smooth_with_l2 = objective.strength and not objective.l1_ratio and objective.loss is not losses.ROUNDED_HINGE
    if size > MAX_PARAMETERS and not is_smooth_with_l2 and not is_minimum_norm(objective, train, size):
        return (
            f"the model has {size:,} parameters, and beyond {MAX_PARAMETERS:,} it takes a smooth loss with an L2 "
            "penalty"
        )
    return objective


def is_minimum_norm(objective: LinearObjective, train: Rows, size: int) -> bool:
    """Whether least squares has a parameter for each row, so that it picks the shortest of many perfect fits."""
    is_least_squares = objective.loss is _SQUARED_ERROR and not objective.strength
    return is_least_squares and int(np.count_nonzero(train.weights)) <= size and len(train) <= MAX_PARAMETERS


def vanishing_penalty(features: Matrix, weights: Array) -> float:
    """The minimum-norm fit is the limit of ridge. This one shrinks no direction by over 1e-4, far above rounding."""
    kernel = weighted_gram(features.T, np.ones(features.shape[1])) * np.sqrt(np.outer(weights, weights))
    eigenvalues = np.linalg.eigvalsh(kernel)
    return 2e-4 * float(eigenvalues[eigenvalues >= 1e-12 * eigenvalues[-1]][0])


def of_head(head: Any, weights: Array) -> LinearObjective | str:
    """The head's objective, or why it is unknown. `weights` are those of the rows that it was fitted on."""
    kind, name = type(head), type(head).__name__
    if getattr(head, "positive", False):
        return f"{name}(positive=True) constrains its coefficients"
    if kind is linear_model.LinearRegression:
        return LinearObjective(_SQUARED_ERROR, 0.0)
    if kind in (linear_model.Ridge, linear_model.RidgeClassifier):
        loss = _SQUARED_ERROR if kind is linear_model.Ridge else losses.SQUARED_MARGIN
        return LinearObjective(loss, 2 * float(np.ravel(head.alpha)[0]))
    if kind in (linear_model.Lasso, linear_model.ElasticNet):
        return LinearObjective(_SQUARED_ERROR, 2 * weights.sum() * head.alpha, head.l1_ratio)
    if kind is linear_model.LogisticRegression:
        return _logistic(head)
    if kind in _GLMS:
        return _generalised_linear(head, weights)
    if kind in (svm.LinearSVC, svm.SVC, linear_model.SGDClassifier):
        if len(head.classes_) > 2 and (head.class_weight is not None or kind is svm.SVC):
            return f"the objective of this {name} for more than two classes is not among the known ones"
        if kind is linear_model.SGDClassifier:
            return _sgd(head, _CLASSIFIER_LOSSES.get(head.loss), len(weights))
        return _svm(head)
    if kind is linear_model.SGDRegressor:  # It halves the squared error.
        return _sgd(head, _SQUARED_ERROR if head.loss == "squared_error" else None, 2 * len(weights))
    return f"{name} is not a linear model with a known objective"


def _logistic(head: Any) -> LinearObjective | str:
    scheme = head.get_params().get("multi_class")  # scikit-learn has this choice up to 1.7.
    is_binary = len(head.classes_) == 2
    is_one_vs_rest = scheme == "ovr" or (scheme is not None and head.solver == "liblinear")
    if is_binary and scheme == "multinomial":
        return "the multinomial objective for two classes is not among the known ones"
    if is_one_vs_rest and not is_binary and head.class_weight is not None:
        return "the one-vs-rest objective with class weights is not among the known ones"
    penalty = getattr(head, "penalty", "deprecated")
    return LinearObjective(
        loss=losses.LOGISTIC if is_binary or is_one_vs_rest else losses.Softmax(),
        strength=0.0 if penalty is None else 1 / head.C,
        l1_ratio={"l2": 0.0, "l1": 1.0}.get(penalty, head.l1_ratio or 0.0),
        intercept_scaling=head.intercept_scaling if head.solver == "liblinear" else None,
        tolerance=head.tol if head.solver in ("lbfgs", "newton-cg", "newton-cholesky") else None,
    )


def _generalised_linear(head: Any, weights: Array) -> LinearObjective | str:
    deviance = training_deviance(head)
    if deviance is None and head.power != 0:
        return "a Tweedie model with an identity link is not among the known objectives"
    return LinearObjective(deviance or _SQUARED_ERROR, 2 * weights.sum() * head.alpha, tolerance=2 * head.tol)


def _svm(head: Any) -> LinearObjective | str:
    if type(head) is svm.SVC:
        if head.kernel != "linear" or hasattr(head, "predict_proba"):
            return "an SVC with a kernel or with calibrated probabilities is not a linear model"
        return LinearObjective(losses.ROUNDED_HINGE, 1 / head.C)
    if head.multi_class != "ovr":
        return "the Crammer-Singer loss is not among the known objectives"
    return LinearObjective(
        loss=_CLASSIFIER_LOSSES[head.loss],
        strength=1 / head.C,
        l1_ratio=float(head.penalty == "l1"),
        intercept_scaling=head.intercept_scaling,
    )


def _sgd(head: Any, loss: losses.Loss | None, strength_per_alpha: int) -> LinearObjective | str:
    if loss is None:
        return f"SGD with the {head.loss} loss has no known objective"
    if head.early_stopping:
        return "SGD with early stopping has no known objective"
    strength = 0.0 if head.penalty is None else strength_per_alpha * head.alpha
    return LinearObjective(loss, strength, {"l1": 1.0, "elasticnet": head.l1_ratio}.get(head.penalty, 0.0))
