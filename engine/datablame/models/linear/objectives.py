"""Which objective each scikit-learn linear model minimises, in the convention of `numerics.objective`.

Types are matched exactly, since a subclass may change the objective. What is not listed is never guessed.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model, svm
from sklearn.utils.class_weight import compute_class_weight

from datablame.numerics import losses
from datablame.numerics.arrays import Array, dense

_ROUNDED_HINGE = losses.rounded_hinge(width=1e-3)
_SQUARED = losses.SquaredError()
_SGD_LOSSES: dict[str, losses.Loss] = {
    "log_loss": losses.LOGISTIC,
    "hinge": _ROUNDED_HINGE,
    "squared_hinge": losses.SQUARED_HINGE,
    "modified_huber": losses.MODIFIED_HUBER,
}
_GLM_POWERS = {linear_model.PoissonRegressor: 1.0, linear_model.GammaRegressor: 2.0}
_BALANCED_BY_WEIGHT = (
    linear_model.LogisticRegression,
    svm.LinearSVC,
    ensemble.RandomForestClassifier,
    ensemble.ExtraTreesClassifier,
)


@dataclass(frozen=True)
class Spec:
    loss: losses.Loss
    strength: float
    """The penalty is strength · (l1_ratio ‖w‖₁ + (1 − l1_ratio) ‖w‖² / 2)."""
    l1_ratio: float = 0.0
    intercept_scaling: float | None = None
    """Set where the intercept is penalised, as the weight of a constant feature of this size."""
    tolerance: float | None = None
    """Set where the solver stops once no entry of the gradient exceeds this, per unit of weight."""

    @property
    def rounded(self) -> bool:
        return self.loss is _ROUNDED_HINGE

    def penalties(self, width: int, intercept: bool) -> tuple[Array, Array]:
        l2, l1 = (np.full(width, self.strength * (1 - self.l1_ratio)), np.full(width, self.strength * self.l1_ratio))
        if intercept:
            scaling = self.intercept_scaling or np.inf
            l2[-1], l1[-1] = l2[-1] / scaling**2, l1[-1] / scaling
        return l2, l1


def recognise(head: Any, weights: Array) -> Spec | str:
    """The head's objective, or why it is unknown. `weights` are those of the rows that it was fitted on."""
    kind, name = type(head), type(head).__name__
    if getattr(head, "positive", False):
        return f"{name}(positive=True) constrains its coefficients"
    if kind is linear_model.LinearRegression:
        return Spec(_SQUARED, 0.0)
    if kind in (linear_model.Ridge, linear_model.RidgeClassifier):
        return Spec(
            _SQUARED if kind is linear_model.Ridge else losses.SQUARED_MARGIN, 2 * float(np.ravel(head.alpha)[0])
        )
    if kind in (linear_model.Lasso, linear_model.ElasticNet):
        return Spec(_SQUARED, 2 * weights.sum() * head.alpha, head.l1_ratio)
    if kind is linear_model.LogisticRegression:
        return _logistic(head)
    if kind in _GLM_POWERS or kind is linear_model.TweedieRegressor:
        loss = deviance(head) or (_SQUARED if head.power == 0 else None)
        if loss is None:
            return "a Tweedie model with an identity link is not among the known objectives"
        return Spec(loss, 2 * weights.sum() * head.alpha, tolerance=2 * head.tol)
    if kind in (svm.LinearSVC, svm.SVC, linear_model.SGDClassifier):
        if len(head.classes_) > 2 and (head.class_weight is not None or kind is svm.SVC):
            return f"the objective of this {name} for more than two classes is not among the known ones"
        return _sgd(head, len(weights)) if kind is linear_model.SGDClassifier else _svm(head)
    if kind is linear_model.SGDRegressor:
        return _sgd(head, len(weights))
    return f"{name} is not a linear model with a known objective"


def deviance(head: Any) -> losses.Deviance | None:
    if type(head) in _GLM_POWERS:
        return losses.Deviance(_GLM_POWERS[type(head)])
    if type(head) is linear_model.TweedieRegressor and (head.link == "log" or (head.link == "auto" and head.power > 0)):
        return losses.Deviance(float(head.power))
    return None


def _logistic(head: Any) -> Spec:
    penalty = getattr(head, "penalty", "deprecated")
    l1_ratio = {"l2": 0.0, "l1": 1.0}.get(penalty, head.l1_ratio or 0.0)
    return Spec(
        losses.LOGISTIC if len(head.classes_) == 2 else losses.Softmax(),
        0.0 if penalty is None else 1 / head.C,
        l1_ratio,
        head.intercept_scaling if head.solver == "liblinear" else None,
        head.tol if head.solver in ("lbfgs", "newton-cg", "newton-cholesky") else None,
    )


def _svm(head: Any) -> Spec | str:
    if type(head) is svm.SVC:
        if head.kernel != "linear" or hasattr(head, "predict_proba"):
            return "an SVC with a kernel or with calibrated probabilities is not a linear model"
        return Spec(_ROUNDED_HINGE, 1 / head.C)
    if head.multi_class != "ovr":
        return "the Crammer-Singer loss is not among the known objectives"
    return Spec(_SGD_LOSSES[head.loss], 1 / head.C, float(head.penalty == "l1"), head.intercept_scaling)


def _sgd(head: Any, rows: int) -> Spec | str:
    regression = type(head) is linear_model.SGDRegressor
    loss = {"squared_error": _SQUARED}.get(head.loss) if regression else _SGD_LOSSES.get(head.loss)
    if loss is None or head.early_stopping:
        return f"SGD with {'early stopping' if loss else f'the {head.loss} loss'} has no known objective"
    strength = 0.0 if head.penalty is None else (2 if regression else 1) * rows * head.alpha
    return Spec(loss, strength, {"l1": 1.0, "elasticnet": head.l1_ratio}.get(head.penalty, 0.0))


def class_weights(head: Any, labels: Array, weights: Array) -> Array | None:
    """The weight that the head gave each class, by position."""
    setting = getattr(head, "class_weight", None)
    if isinstance(setting, dict):
        return np.array([setting.get(name, 1.0) for name in class_weight_keys(head, head.classes_)], dtype=float)
    if setting != "balanced":
        return None
    present, balanced = np.unique(labels), np.ones(len(head.classes_))
    by = weights if isinstance(head, _BALANCED_BY_WEIGHT) else None
    balanced[present] = compute_class_weight("balanced", classes=present, y=labels, sample_weight=by)
    return balanced


def class_weight_keys(head: Any, classes: Array) -> list[Any]:
    """What the head's `class_weight` calls these classes. Histogram boosting numbers them before it looks."""
    numbered = isinstance(head, ensemble.HistGradientBoostingClassifier)
    return list(range(len(classes))) if numbered else list(np.asarray(classes).tolist())


def has_intercept(head: Any) -> bool:
    return bool(getattr(head, "fit_intercept", True))


def parameters(head: Any) -> Array:
    """θ as (d, C), with the intercept last."""
    coefficients = np.atleast_2d(dense(head.coef_)).T.astype(np.float64)
    return np.vstack([coefficients, np.ravel(head.intercept_)]) if has_intercept(head) else coefficients
