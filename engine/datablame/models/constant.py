"""The model that always gives the same answer: the training rows' class frequencies, or their mean."""

import numpy as np

from datablame.data.predictions import Predictions
from datablame.data.rows import Dataset, Rows
from datablame.models.capabilities import LINEAR_HEAD, Model
from datablame.numerics.arrays import Array
from datablame.numerics.losses import Deviance, log_loss


def predictions(data: Dataset, rows: Rows) -> Predictions:
    train = data.train
    if data.task == "regression":
        mean = np.full(len(rows), np.average(train.labels, weights=train.weights))
        return Predictions(mean, (mean - rows.labels) ** 2)
    frequencies = np.bincount(train.labels, train.weights, len(data.classes)) / train.weights.sum()
    probabilities = np.tile(frequencies, (len(rows), 1))
    return Predictions(probabilities.argmax(axis=1), log_loss(probabilities, rows.labels), probabilities)


def losses(model: Model, data: Dataset, rows: Rows) -> Array:
    """In the model's own loss. Under a margin loss, the constant answer is a margin of zero."""
    answer = predictions(data, rows)
    if model.loss_name in ("log loss", "squared error"):
        return answer.losses
    if model.loss_name == "0/1 loss":
        return answer.errors(rows.labels, mistakes=True)
    if data.task == "classification":
        return np.full(len(rows), 1.0 if len(data.classes) == 2 else len(data.classes))
    measure = model.get(LINEAR_HEAD).measure if model.has(LINEAR_HEAD) else Deviance(1.0)
    return measure.value(np.log(answer.values)[:, None], rows.labels)
