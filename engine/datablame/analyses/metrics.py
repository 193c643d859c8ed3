"""How good the model is on the targets, beside a model that always gives the same answer."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from datablame.data.rows import Dataset, Rows
from datablame.models import constant
from datablame.models.capabilities import Model, Predictions
from datablame.numerics.losses import log_loss


def compare(model: Model, data: Dataset, predictions: Predictions) -> pd.DataFrame:
    own = _metrics(data, predictions)
    table = pd.DataFrame({"model": own, "baseline": _metrics(data, constant.predictions(data, data.targets))}).loc[
        list(own)
    ]
    if model.loss_name not in (*own, "squared error"):
        table.loc[model.loss_name] = [np.average(predictions.losses, weights=data.targets.weights), np.nan]
    return table.rename_axis("metric")


def _metrics(data: Dataset, predictions: Predictions) -> dict[str, float]:
    labels, weights = data.targets.labels, data.targets.weights

    def mean(values: object) -> float:
        return float(np.average(np.asarray(values), weights=weights))

    if data.task == "regression":
        errors, spread = predictions.values - labels, mean((labels - mean(labels)) ** 2)
        explained = 1 - mean(errors**2) / spread if spread else np.nan
        return {"RMSE": mean(errors**2) ** 0.5, "MAE": mean(np.abs(errors)), "R²": explained}
    right, totals = predictions.values == labels, np.bincount(labels, weights)
    recalls = np.bincount(labels, weights * right)[totals > 0] / totals[totals > 0]
    metrics = {"accuracy": mean(right), "balanced accuracy": float(recalls.mean())}
    if (probabilities := predictions.probabilities) is not None:
        metrics["log loss"] = mean(log_loss(probabilities, labels))
        if len(data.classes) == len(recalls) == 2:
            metrics["ROC AUC"] = float(roc_auc_score(labels, probabilities[:, 1], sample_weight=weights))
    return metrics


def prediction_table(data: Dataset, rows: Rows, predictions: Predictions) -> pd.DataFrame:
    columns = {"label": rows.labels, "predicted": predictions.values}
    if data.task == "classification":
        columns = {name: data.classes[places] for name, places in columns.items()}
    if predictions.probabilities is not None:
        columns["confidence"] = predictions.probabilities.max(axis=1)
    return pd.DataFrame({**columns, "loss": predictions.losses}, index=rows.ids)
