"""Was this model fitted on these rows? It must be as near to a refit as refits are to each other."""

from itertools import combinations

import numpy as np

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.errors import Error
from datablame.models import private_names
from datablame.models.pipeline import fit_diagnosis
from datablame.models.pipeline.bound import BoundPipeline
from datablame.models.pipeline.parts import Parts
from datablame.numerics.arrays import dense
from datablame.remarks import Remark

_UNCHECKED = "It is unchecked whether the model was fitted on these rows"


def check(pipeline: BoundPipeline) -> list[Remark]:
    """Warnings, which are none if it was."""
    fitted, train = pipeline.fitted, pipeline.data.train
    if pipeline.is_fitted_here:
        return []
    if pipeline.why_no_refit is not None:
        return [Remark.warning("fit", f"{_UNCHECKED}, because {pipeline.why_no_refit}.")]
    if _stores_these_rows(pipeline.parts, train):
        return []
    predictions = fitted.predict(train)
    if fit_diagnosis.recorded_row_count(fitted) in (None, len(train)):
        reruns = []
        try:
            for rerun in fit_diagnosis.reruns(pipeline.refit, train):
                reruns.append(rerun.predict(train))
                if _is_like(predictions, reruns):
                    return []
        except Error as error:
            return [Remark.warning("fit", f"{_UNCHECKED}. ", *error.parts)]
    return [fit_diagnosis.missing_transform(fitted, train) or fit_diagnosis.other_rows(fitted, pipeline.data)]


def _stores_these_rows(parts: Parts, train: Rows) -> bool:
    """A nearest-neighbour model is its training rows, and predicting them all would take long."""
    stored, labels = private_names.stored_rows(parts.head) or (None, ())
    if not isinstance(stored, np.ndarray) or not np.array_equal(labels, train.labels):
        return False
    features = dense(parts.transform(train.features))
    if features.shape != stored.shape:
        return False
    return np.array_equal(features, stored) or np.allclose(features, stored)


def _is_like(predictions: Predictions, reruns: list[Predictions]) -> bool:
    """Whether the model is as near to some rerun as they are to each other, and fits the rows as well."""
    outputs = [rerun.outputs for rerun in reruns]
    distance = min(np.mean((predictions.outputs - one) ** 2) for one in outputs)
    if distance <= 1e-9 * np.var(outputs[0]):
        return True
    noise = max((np.mean((one - other) ** 2) for one, other in combinations(outputs, 2)), default=0.0)
    # Rows that a randomised model never saw can hide in its noise, but their losses stand out on one side.
    extra_losses = predictions.losses - np.mean([rerun.losses for rerun in reruns], axis=0)
    spread_of_reruns = np.ptp([rerun.losses.mean() for rerun in reruns])
    allowed_extra_loss = 3 * spread_of_reruns + 2 * extra_losses.std() / np.sqrt(len(extra_losses))
    return bool(distance <= fit_diagnosis.SLACK * noise and extra_losses.mean() <= allowed_extra_loss)
