"""The linear model that quick estimates come from: the model itself, its last layer, or a stand-in."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from datablame.data.rows import Dataset, Rows
from datablame.models.capabilities import LINEAR_HEAD, Embedding
from datablame.models.capabilities.linear_head import LinearHead
from datablame.models.model import Model
from datablame.numerics.arrays import Array, Matrix, with_ones
from datablame.numerics.objective import Objective
from datablame.remarks import Remark
from datablame.store.cache import Cache

_INTERCEPT_PENALTY = 1e-6
"""All but free. It only keeps the Hessian invertible, which a shift of all intercepts would not."""


@dataclass(frozen=True, eq=False)
class LinearProxy:
    head: LinearHead
    targets: Rows
    """The study's targets, in the form that `head` takes."""
    description: str | None
    """What the head is, unless it is the model itself."""

    @cached_property
    def target_features(self) -> Matrix:
        return self.head.design(self.targets)

    def train_outputs(self, theta: Array | None = None) -> Array:
        """Its probabilities or numbers. With another loss than the usual one they are only rough."""
        theta = self.head.optimum.theta if theta is None else theta
        return self._outputs(self.head.objective.features @ theta, self.head.train)

    def target_outputs(self) -> Array:
        return self._outputs(self.target_features @ self.head.optimum.theta, self.targets)

    def _outputs(self, scores: Array, rows: Rows) -> Array:
        if len(rows.target_type.classes):
            return rows.target_type.outputs_from_scores(scores)
        slopes = self.head.target_loss.gradient(scores, rows.labels)[:, 0]
        return np.asarray(
            rows.labels + np.sign(slopes) * np.sqrt(self.head.target_loss.value(scores, rows.labels).clip(0))
        )

    def notes(self, subject: str) -> list[Remark]:
        """A sentence on where a figure comes from, if that is not the model. `subject` is like "The estimate is"."""
        return [] if self.description is None else [Remark.note("method", f"{subject} taken from {self.description}.")]


def of_model(model: Model, data: Dataset) -> LinearProxy:
    """For a model that has a linear head."""
    description = None if model.has(LINEAR_HEAD) else "the network's last layer alone"
    return LinearProxy(model.linear_head(), data.targets, description)


def stand_in(data: Dataset, embedding: Embedding, cache: Cache) -> LinearProxy:
    """A regularised linear model of the same rows, for a model that has no linear head."""
    train, loss = data.train, data.target_type.loss
    features = with_ones(embedding.embed(train))
    typical_variance = features[:5000, :-1].var(axis=0).mean() or 1.0
    penalty = np.r_[np.full(features.shape[1] - 1, typical_variance), _INTERCEPT_PENALTY] * train.weights.mean()
    head = LinearHead(
        objective=Objective(features, train.labels, train.weights, loss=loss, l2=penalty, l1=np.zeros_like(penalty)),
        given_theta=np.zeros((len(penalty), data.target_type.output_count)),
        target_loss=loss,
        design=lambda rows: with_ones(embedding.embed(rows)),
        parameter_names=[],
        train=train,
        cache=cache.within("linear stand-in"),
    )
    return LinearProxy(head, data.targets, "a linear stand-in for the model")
