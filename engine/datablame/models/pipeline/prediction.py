"""A fitted head's predictions and losses, in the label's own units and with the study's classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.linear_model import RidgeClassifier

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.errors import ModelError, listing
from datablame.models.linear.objectives import deviance
from datablame.models.pipeline import boosters
from datablame.models.pipeline.inputs import rejected
from datablame.models.pipeline.parts import LabelTransform, Parts, quietly
from datablame.numerics import losses
from datablame.numerics.arrays import Array

_MARGINS = {
    "squared_hinge": ("squared hinge loss", losses.SQUARED_HINGE),
    "modified_huber": ("modified Huber loss", losses.MODIFIED_HUBER),
}


@dataclass(frozen=True, eq=False)
class Judge:
    """How one model and all its refits are scored."""

    loss_name: str
    classes: int = 0
    margin: losses.Margin | None = None
    deviance: losses.Deviance | None = None
    label_transform: LabelTransform | None = None

    def __call__(self, head: Any, features: Any, labels: Array, present: Array | None = None) -> Predictions:
        """The head's own predictions, with their losses.

        `present` lists the classes that the head was fitted on, where it did not see them all.
        """
        with quietly():
            if not self.classes:
                values = self._in_label_units(np.asarray(head.predict(features), dtype=np.float64).ravel())
                return Predictions(values, self.number_losses(values, labels))
            present = np.arange(self.classes) if present is None else present
            values = present[_predicted_positions(head, features)]
            if self.margin is not None:
                return Predictions(values, self.margin.value(self._margins(head, features, present), labels))
            if self.loss_name != "log loss":
                return Predictions(values, (values != labels).astype(float))
            probabilities = self._probabilities(head, features, present)
        return Predictions(values, losses.log_loss(probabilities, labels), probabilities)

    def subset_errors(self, head: Any, features: Any, labels: Array, present: Array | None, mistakes: bool) -> Array:
        """The losses of a head fitted on a subset, with log loss capped. With `mistakes`, classes get 0/1 loss."""
        if present is None or (self.loss_name != "log loss" and not mistakes):
            return self(head, features, labels, present).losses
        with quietly():
            if mistakes:
                return np.asarray(present[_predicted_positions(head, features)] != labels, dtype=float)
            found = losses.log_loss(self._probabilities(head, features, present), labels)
        return np.asarray(np.minimum(found, -np.log(losses.SMALLEST_PROBABILITY)))

    def _probabilities(self, head: Any, features: Any, present: Array) -> Array:
        """(rows, all classes), in the head's own precision."""
        own = np.asarray(head.predict_proba(features))
        if boosters.gives_logits(head):
            own = special.expit(own[:, 1:] * np.array([-1, 1], own.dtype))
        if ((own < -1e-6) | (own > 1 + 1e-6)).any():
            raise ModelError(
                f"The {type(head).__name__}'s predict_proba gives numbers outside 0 to 1, as with a custom objective; "
                "wrap it in a classifier that gives probabilities."
            )
        probabilities = np.zeros((len(own), self.classes), np.result_type(own, np.float32))
        probabilities[:, present] = own
        return probabilities

    def _margins(self, head: Any, features: Any, present: Array) -> Array:
        """(rows, 1) for two classes, else (rows, all classes). A class that the head never saw is the least likely."""
        scores = np.asarray(head.decision_function(features))
        if self.classes == 2:
            return scores[:, None]
        scores = np.stack([-scores, scores], axis=1) if scores.ndim == 1 else scores
        margins = np.repeat(np.minimum(scores.min(axis=1, keepdims=True), -1.0), self.classes, axis=1)
        margins[:, present] = scores
        return margins

    def _in_label_units(self, outputs: Array) -> Array:
        return outputs if self.label_transform is None else self.label_transform.inverse(outputs)

    def number_losses(self, values: Array, labels: Array) -> Array:
        if self.deviance is not None:
            return self.deviance.value(np.log(values)[..., None], labels)
        return np.asarray((values - labels) ** 2)

    def of_outputs(self, outputs: Array, labels: Array, trained_on: losses.Loss) -> Predictions:
        """The predictions of a linear head with these outputs."""
        measure = self.measure(trained_on, outputs.shape[1])
        found = measure.value(outputs, labels)
        if not self.classes:
            values = np.exp(outputs[:, 0]) if isinstance(trained_on, losses.Deviance) else outputs[:, 0]
            return Predictions(self._in_label_units(values), found)
        values = (outputs[:, 0] > 0).astype(np.intp) if outputs.shape[1] == 1 else outputs.argmax(axis=1)
        if self.margin is not None:
            return Predictions(values, found)
        by_class = [measure.value(outputs, np.full_like(labels, label)) for label in range(self.classes)]
        probabilities = np.exp(-np.stack(by_class, axis=1))
        return Predictions(values, np.minimum(found, -np.log(np.finfo(float).eps)), probabilities)

    def measure(self, trained_on: losses.Loss, outputs: int) -> losses.Measure:
        """This judge as a function of a linear head's outputs."""
        if self.margin is not None:
            return self.margin
        if self.label_transform is not None:
            link = np.exp if isinstance(trained_on, losses.Deviance) else np.asarray
            return losses.Composed(lambda z, y: self.number_losses(self._in_label_units(link(z[..., 0])), y))
        if trained_on is losses.LOGISTIC and outputs > 1:
            return losses.Composed(losses.one_vs_rest_log_loss)
        return trained_on


def _predicted_positions(head: Any, features: Any) -> Array:
    """Where the classes that the head predicts stand in its `classes_`."""
    predicted = np.ravel(boosters.predicted_classes(head, features))
    positions = pd.Index(head.classes_).get_indexer(predicted)
    if (positions < 0).any():
        raise ModelError(
            f"The {type(head).__name__} predicts {listing(predicted[positions < 0][:1].tolist())}, which is none of "
            "its classes, as with a custom objective; wrap it in a classifier that predicts one of them."
        )
    return np.asarray(positions)


def judge_for(parts: Parts) -> Judge:
    head = parts.head
    if not hasattr(head, "classes_"):
        own = deviance(head) if parts.label_transform is None else None
        if own is None:
            return Judge("squared error", label_transform=parts.label_transform)
        return Judge({1.0: "Poisson deviance", 2.0: "gamma deviance"}.get(own.power, "Tweedie deviance"), deviance=own)
    classes, loss = len(head.classes_), str(getattr(head, "loss", ""))
    if getattr(head, "objective", None) == "binary:hinge":  # XGBoost passes its classes off as probabilities.
        return Judge("0/1 loss", classes)
    if hasattr(head, "predict_proba") and loss != "modified_huber":
        return Judge("log loss", classes)
    if not hasattr(head, "decision_function") or getattr(head, "decision_function_shape", "ovr") != "ovr":
        return Judge("0/1 loss", classes)
    if isinstance(head, RidgeClassifier):
        return Judge("squared margin loss", classes, losses.SQUARED_MARGIN)
    name, margin = _MARGINS.get(loss, ("hinge loss", losses.HINGE))
    if classes > 2 and margin is losses.HINGE:  # scikit-learn's hinge_loss is Crammer and Singer's there.
        name = "one-vs-rest hinge loss"
    return Judge(name, classes, margin)


@dataclass(frozen=True, eq=False)
class Fitted:
    parts: Parts
    judge: Judge
    present: Array | None = None

    def predict(self, rows: Rows) -> Predictions:
        try:
            predictions = self.judge(self.parts.head, self.parts.transform(rows.features), rows.labels, self.present)
        except Exception as error:  # The user's own code runs here.
            raise rejected(error) from error
        if not np.isfinite(predictions.losses).all():
            row = rows.ids[np.isfinite(predictions.losses).argmin()]
            raise ModelError(
                f"The model's {self.judge.loss_name} on row {row} is not finite; check that row's label and "
                "features, and any label transform."
            )
        return predictions
