"""Every metric, in the order that tables show them."""

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.metrics.accuracy import Accuracy, BalancedAccuracy
from datablame.metrics.log_loss import LogLoss
from datablame.metrics.protocol import Metric
from datablame.metrics.regression import MeanAbsoluteError, RootMeanSquaredError, RSquared
from datablame.metrics.roc_auc import RocAuc

_METRICS: tuple[Metric, ...] = (
    Accuracy(),
    BalancedAccuracy(),
    LogLoss(),
    RocAuc(),
    RootMeanSquaredError(),
    MeanAbsoluteError(),
    RSquared(),
)
METRICS = {metric.name: metric for metric in _METRICS}


def applicable(targets: Rows, predictions: Predictions) -> list[Metric]:
    return [metric for metric in METRICS.values() if metric.applies_to(targets, predictions)]
