"""The weights that a head's `class_weight` gave its classes."""

from typing import Any

import numpy as np
import sklearn
from sklearn import ensemble, linear_model, svm
from sklearn.utils.class_weight import compute_class_weight

from datablame.models.library_versions import release
from datablame.models.pipeline.parts import Parts, resamples
from datablame.numerics.arrays import Array

_BALANCED_BY_WEIGHT_SINCE = {
    linear_model.LogisticRegression: (1, 7),
    svm.LinearSVC: (1, 7),
    ensemble.RandomForestClassifier: (1, 9),
    ensemble.ExtraTreesClassifier: (1, 9),
}
"""The release of scikit-learn from which "balanced" counts sample weights, and not rows."""
_BALANCED_BY_WEIGHT = tuple(
    kind for kind, since in _BALANCED_BY_WEIGHT_SINCE.items() if release(sklearn.__version__) >= since
)
_NEUTRAL_SETTINGS = {
    "class_weight": (None,),
    "class_weights": (None,),
    "auto_class_weights": (None, "None"),
    "scale_pos_weight": (None, 1),
    "is_unbalance": (None, False),
}
"""What scikit-learn and the boosting libraries call their class weights, and the values that set none."""


def weighs_classes(parts: Parts) -> bool:
    """Whether training counts some classes more than others, by weights or by resampling."""
    settings = parts.head.get_params(deep=True) if hasattr(parts.head, "get_params") else {}
    for name, value in settings.items():
        neutral = _NEUTRAL_SETTINGS.get(name.rpartition("__")[2])
        if neutral is not None and (np.ndim(value) > 0 or value not in neutral):
            return True
    return any(map(resamples, parts.steps))


def class_weights(head: Any, labels: Array, weights: Array) -> Array | None:
    """(classes,) for a head that was fitted on these labels and sample weights, or None if it sets none."""
    setting = getattr(head, "class_weight", None)
    if isinstance(setting, dict):
        return np.array([setting.get(key, 1.0) for key in class_weight_keys(head, head.classes_)], dtype=float)
    if setting != "balanced":
        return None
    seen_classes = np.unique(labels)
    counted = {"sample_weight": weights} if isinstance(head, _BALANCED_BY_WEIGHT) else {}
    balanced = np.ones(len(head.classes_))
    balanced[seen_classes] = compute_class_weight("balanced", classes=seen_classes, y=labels, **counted)
    return balanced


def class_weight_keys(head: Any, classes: Array) -> list[Any]:
    """What the head's `class_weight` calls these classes. Histogram boosting numbers them before it looks."""
    if isinstance(head, ensemble.HistGradientBoostingClassifier):
        return list(range(len(classes)))
    return list(np.asarray(classes).tolist())


def times_class_weights(weights: Array, labels: Array, by_class: Array | None) -> Array:
    """Each row's sample weight times the weight of its class, (rows,)."""
    return weights if by_class is None else np.asarray(weights * by_class[labels])
