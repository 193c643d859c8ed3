"""The losses of the model that always gives the same answer: the training rows' class frequencies, or their mean."""

import numpy as np

from datablame.data.rows import Dataset, Rows
from datablame.models.capabilities import LINEAR_HEAD
from datablame.models.model import Model
from datablame.numerics.arrays import Array
from datablame.numerics.losses import Deviance


def losses(model: Model, data: Dataset, rows: Rows) -> Array:
    """(rows,), in the model's own loss. Under a margin loss, the constant answer is a margin of zero."""
    target_type = data.target_type
    answer = target_type.baseline(data.train.labels, data.train.weights, rows.labels)
    if model.loss_name == target_type.loss_name:
        return answer.losses
    if model.loss_name == "0/1 loss":
        return target_type.errors(rows.labels, answer)
    if model.loss_name.endswith("deviance"):
        deviance = model.get(LINEAR_HEAD).measure if model.has(LINEAR_HEAD) else Deviance(1.0)
        return deviance.value(np.log(answer.values)[:, None], rows.labels)
    # Every margin loss is 1 at a margin of zero, and there is one margin for each output.
    return np.full(len(rows), float(target_type.output_count))
