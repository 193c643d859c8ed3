"""How good the model is on the targets, beside a model that always gives the same answer."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from sklearn import metrics

from datablame.data.predictions import Predictions
from datablame.data.rows import Dataset, Rows
from datablame.models import constant
from datablame.models.capabilities import Model
from datablame.numerics.arrays import Array


def compare(model: Model, data: Dataset, predictions: Predictions) -> pd.DataFrame:
    own = _metrics(data, predictions)
    table = pd.DataFrame({"model": own, "baseline": _metrics(data, constant.predictions(data, data.targets))}).loc[
        list(own)
    ]
    if model.loss_name not in (*own, "squared error"):
        table.loc[model.loss_name] = [np.average(predictions.losses, weights=data.targets.weights), np.nan]
    return table.rename_axis("metric")


def _metrics(data: Dataset, predictions: Predictions) -> dict[str, float]:
    """scikit-learn's own figures, by name."""
    labels, values, probabilities = data.targets.labels, predictions.values, predictions.probabilities
    scorers: dict[str, tuple[Callable[..., float], Array]]
    if data.task == "regression":
        scorers = {
            "RMSE": (metrics.root_mean_squared_error, values),
            "MAE": (metrics.mean_absolute_error, values),
            "R²": (metrics.r2_score, values),
        }
    else:
        scorers = {
            "accuracy": (metrics.accuracy_score, values),
            "balanced accuracy": (metrics.balanced_accuracy_score, values),
        }
    if probabilities is not None:
        scorers["log loss"] = (partial(metrics.log_loss, labels=range(len(data.classes))), probabilities.clip(0, 1))
        if len(data.classes) == len(np.unique(labels[data.targets.weights > 0])) == 2:
            scorers["ROC AUC"] = (metrics.roc_auc_score, probabilities[:, 1])
    with warnings.catch_warnings(action="ignore"):  # It remarks on classes that the targets lack.
        return {
            name: float(scorer(labels, predicted, sample_weight=data.targets.weights))
            for name, (scorer, predicted) in scorers.items()
        }


def prediction_table(data: Dataset, rows: Rows, predictions: Predictions) -> pd.DataFrame:
    columns = {"label": rows.labels, "predicted": predictions.values}
    if data.task == "classification":
        columns = {name: data.classes[positions] for name, positions in columns.items()}
    if predictions.probabilities is not None:
        columns["confidence"] = predictions.probabilities[np.arange(len(rows)), predictions.values]
    return pd.DataFrame({**columns, "loss": predictions.losses}, index=rows.ids)
