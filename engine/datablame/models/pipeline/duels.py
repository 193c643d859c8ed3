"""Margins of a classifier that sets each two classes against each other.

Its decision function counts the duels that a class wins, so a hinge loss of that would punish a perfect prediction.
"""

import copy
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.multiclass import OneVsOneClassifier
from sklearn.svm import SVC, NuSVC

from datablame.numerics.arrays import Array


def are_held_by(head: Any) -> bool:
    if isinstance(head, OneVsOneClassifier):
        has_margins = head.pairwise_indices_ is None and hasattr(head.estimators_[0], "decision_function")
        return has_margins and len(head.classes_) > 2
    return isinstance(head, SVC | NuSVC) and len(head.classes_) > 2


def margins(head: Any, features: Any) -> Array:
    """Each class's margin in its hardest duel, which is positive only if it wins them all: (rows, classes)."""
    for_first_class = _by_pair(head, features)
    hardest = np.full((len(for_first_class), len(head.classes_)), np.inf)
    for duel, (first, second) in zip(for_first_class.T, combinations(range(len(head.classes_)), 2), strict=True):
        hardest[:, first] = np.minimum(hardest[:, first], duel)
        hardest[:, second] = np.minimum(hardest[:, second], -duel)
    return hardest


def _by_pair(head: Any, features: Any) -> Array:
    """(rows, pairs of classes), positive where the first of the two wins."""
    if isinstance(head, OneVsOneClassifier):
        return -np.column_stack([one.decision_function(features) for one in head.estimators_])
    in_pairs = copy.copy(head)
    in_pairs.decision_function_shape = "ovo"
    return np.asarray(in_pairs.decision_function(features))
