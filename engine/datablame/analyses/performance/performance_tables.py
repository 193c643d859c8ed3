"""The model's metrics beside those of a constant answer, and its prediction for each row."""

import warnings

import numpy as np
import pandas as pd

from datablame.context.study_context import StudyContext
from datablame.errors import OptionError, choices
from datablame.metrics import registry

_ROW_SETS = ("targets", "train")


def metrics_table(context: StudyContext) -> pd.DataFrame:
    """By metric, on the targets: `model` and `baseline`."""
    data = context.model_inputs
    targets, predictions = data.targets, context.predictions(data.targets)
    baseline = data.target_type.baseline(data.train.labels, data.train.weights, targets.labels)
    with warnings.catch_warnings(action="ignore"):  # scikit-learn remarks on sums and on too few rows.
        figures = {
            metric.title: [metric.value(targets, predictions), metric.value(targets, baseline)]
            for metric in registry.applicable(targets, predictions)
        }
    if context.model.loss_name != data.target_type.loss_name:
        figures[context.model.loss_name] = [float(targets.shares @ predictions.losses), np.nan]
    table = pd.DataFrame.from_dict(figures, "index", columns=["model", "baseline"]).rename_axis("metric")
    table.attrs["warnings"] = list(context.warnings)
    return table


def predictions_table(context: StudyContext, which: str) -> pd.DataFrame:
    """By row id: `label`, `predicted`, `confidence` if the model has probabilities, and `loss`."""
    if which not in _ROW_SETS:
        raise OptionError(f"There are no rows {which!r}; {choices(which, _ROW_SETS)}")
    data = context.model_inputs
    rows = data.targets if which == "targets" else data.train
    predictions, decode = context.predictions(rows), data.target_type.decode
    table = pd.DataFrame({"label": decode(rows.labels), "predicted": decode(predictions.values)}, rows.ids)
    if predictions.probabilities is not None:
        table["confidence"] = predictions.probabilities[np.arange(len(rows)), predictions.values]
    table["loss"] = predictions.losses
    table.attrs["warnings"] = list(context.warnings)
    return table
