"""The `HeadScorer` of a classifier: log loss if it gives probabilities, else its margin loss, else 0/1 loss."""

import copy
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeClassifier
from sklearn.multiclass import OneVsOneClassifier
from sklearn.svm import SVC, NuSVC

from datablame.data.predictions import Predictions
from datablame.errors import ModelError, listing
from datablame.models.boosters.registry import head_of
from datablame.numerics import losses
from datablame.numerics.arrays import Array

_LOG_LOSS = "log loss"
_ZERO_ONE_LOSS = "0/1 loss"
_MARGIN_LOSSES = {
    "squared_hinge": ("squared hinge loss", losses.SQUARED_HINGE),
    "modified_huber": ("modified Huber loss", losses.MODIFIED_HUBER),
}


@dataclass(frozen=True, eq=False)
class ClassifierScorer:
    loss_name: str
    class_count: int
    margin_loss: losses.Margin | None = None

    def predict(self, head: Any, features: Any, labels: Array, *, seen_classes: Array | None = None) -> Predictions:
        classes = self._or_all(seen_classes)
        values = classes[_predicted_positions(head, features)]
        if self.margin_loss is not None:
            margins = scores = self._in_all_classes(head.decision_function(features), classes)
            if _holds_duels(head):
                margins = self._in_all_classes(_duel_margins(head, features), classes)
            return Predictions(values, self.margin_loss.value(margins, labels), decision_scores=_by_class(scores))
        if self.loss_name == _ZERO_ONE_LOSS:
            return Predictions(values, (values != labels).astype(float))
        probabilities = self._probabilities(head, features, classes)
        return Predictions(values, losses.log_loss(probabilities, labels), probabilities)

    def subset_errors(
        self, head: Any, features: Any, labels: Array, *, seen_classes: Array | None, mistakes: bool
    ) -> Array:
        """The losses of a head fitted on a subset, with log loss capped. With `mistakes`, classes get 0/1 loss."""
        classes = self._or_all(seen_classes)
        if mistakes:
            return np.asarray(classes[_predicted_positions(head, features)] != labels, dtype=float)
        if self.loss_name == _LOG_LOSS:
            return _capped(losses.log_loss(self._probabilities(head, features, classes), labels))
        return self.predict(head, features, labels, seen_classes=classes).losses

    def target_loss(self, training_loss: losses.Loss, output_count: int) -> losses.TargetLoss:
        """The loss as a function of the raw scores of a head that was trained on `training_loss`."""
        if self.margin_loss is not None:
            return self.margin_loss
        if training_loss is losses.LOGISTIC and output_count > 1:
            return losses.Composed(losses.one_vs_rest_log_loss)
        return training_loss

    def predict_from_scores(self, scores: Array, labels: Array, training_loss: losses.Loss) -> Predictions:
        """`predict`, for a linear head with the raw scores (rows, outputs)."""
        target_loss = self.target_loss(training_loss, scores.shape[1])
        row_losses = target_loss.value(scores, labels)
        if self.margin_loss is not None:
            return Predictions(_highest_scoring(scores), row_losses, decision_scores=_by_class(scores))
        if isinstance(target_loss, losses.Softmax):
            probabilities = losses.softmax(scores)
        else:
            by_class = [target_loss.value(scores, np.full_like(labels, label)) for label in range(self.class_count)]
            probabilities = np.exp(-np.stack(by_class, axis=1))
        largest_loss = -np.log(np.finfo(float).eps)
        return Predictions(_highest_scoring(scores), np.minimum(row_losses, largest_loss), probabilities)

    def errors_from_scores(self, scores: Array, labels: Array, training_loss: losses.Loss, *, mistakes: bool) -> Array:
        """`subset_errors`, for linear heads with the raw scores (subsets, rows, outputs)."""
        if mistakes:  # A fit that failed has NaN for its scores, and keeps it.
            return np.where(np.isfinite(scores[..., 0]), _highest_scoring(scores) != labels, np.nan)
        row_losses = self.target_loss(training_loss, scores.shape[-1]).value(scores, labels)
        return _capped(row_losses) if self.loss_name == _LOG_LOSS else row_losses

    def can_fit_subsets(self, is_kept: Array, labels: Array) -> Array:
        """For each mask in (subsets, training rows), whether its rows are enough for a fit. It takes two classes."""
        first_kept_label = labels[is_kept.argmax(axis=1), None]
        return np.asarray((is_kept & (labels != first_kept_label)).any(axis=1))

    def _or_all(self, seen_classes: Array | None) -> Array:
        return np.arange(self.class_count) if seen_classes is None else seen_classes

    def _probabilities(self, head: Any, features: Any, seen_classes: Array) -> Array:
        """(rows, all classes), in the head's own precision."""
        predicted = head_of(head).probabilities(features)
        if ((predicted < -1e-6) | (predicted > 1 + 1e-6)).any():
            raise ModelError(
                f"The {type(head).__name__}'s predict_proba gives numbers outside 0 to 1, as with a custom objective; "
                "wrap it in a classifier that gives probabilities."
            )
        probabilities = np.zeros((len(predicted), self.class_count), np.result_type(predicted, np.float32))
        probabilities[:, seen_classes] = predicted
        return probabilities

    def _in_all_classes(self, decisions: Any, seen_classes: Array) -> Array:
        """(rows, 1) for two classes, else (rows, all classes). A class that the head never saw is the least likely."""
        scores = np.asarray(decisions)
        if self.class_count == 2:
            return scores[:, None]
        if scores.ndim == 1:
            scores = np.stack([-scores, scores], axis=1)
        lowest = np.minimum(scores.min(axis=1, keepdims=True), -1.0)
        margins = np.repeat(lowest, self.class_count, axis=1)
        margins[:, seen_classes] = scores
        return margins


def for_head(head: Any, class_count: int) -> ClassifierScorer:
    loss = str(getattr(head, "loss", ""))
    if head_of(head).has_probabilities and loss != "modified_huber":
        return ClassifierScorer(_LOG_LOSS, class_count)
    if not hasattr(head, "decision_function") or getattr(head, "decision_function_shape", "ovr") != "ovr":
        return ClassifierScorer(_ZERO_ONE_LOSS, class_count)
    if isinstance(head, RidgeClassifier):
        return ClassifierScorer("squared margin loss", class_count, losses.SQUARED_MARGIN)
    name, margin_loss = _MARGIN_LOSSES.get(loss, ("hinge loss", losses.HINGE))
    if class_count > 2 and margin_loss is losses.HINGE:  # scikit-learn's hinge_loss is Crammer and Singer's there.
        name = "one-vs-rest hinge loss"
    return ClassifierScorer(name, class_count, margin_loss)


def _predicted_positions(head: Any, features: Any) -> Array:
    """Where the classes that the head predicts stand in its `classes_`, (rows,)."""
    predicted = head_of(head).predicted_classes(features)
    positions = pd.Index(head.classes_).get_indexer(predicted)
    if (positions < 0).any():
        raise ModelError(
            f"The {type(head).__name__} predicts {listing(predicted[positions < 0][:1].tolist())}, which is none of "
            "its classes, as with a custom objective; wrap it in a classifier that predicts one of them."
        )
    return np.asarray(positions)


def _highest_scoring(scores: Array) -> Array:
    """The class for raw scores (..., outputs), where one output is the second class's."""
    if scores.shape[-1] == 1:
        return (scores[..., 0] > 0).astype(np.intp)
    return np.asarray(scores.argmax(axis=-1))


def _by_class(scores: Array) -> Array:
    """A column for each class, where one output is the second class's."""
    return np.c_[-scores, scores] if scores.shape[1] == 1 else scores


def _capped(log_losses: Array) -> Array:
    return np.asarray(np.minimum(log_losses, -np.log(losses.SMALLEST_PROBABILITY)))


def _holds_duels(head: Any) -> bool:
    """Then its decision function counts the duels won, and a hinge loss of that would punish a perfect prediction."""
    if isinstance(head, OneVsOneClassifier):
        has_margins = head.pairwise_indices_ is None and hasattr(head.estimators_[0], "decision_function")
        return has_margins and len(head.classes_) > 2
    return isinstance(head, SVC | NuSVC) and len(head.classes_) > 2


def _duel_margins(head: Any, features: Any) -> Array:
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
