"""Every metric, in the order that tables show them."""

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.metrics.confusion import F1, Accuracy, BalancedAccuracy, PositiveRate, Precision, Recall
from datablame.metrics.losses import LogLoss, MeanAbsoluteError, RootMeanSquaredError, RSquared
from datablame.metrics.protocol import Metric
from datablame.metrics.ranking import AveragePrecision, RocAuc

_METRICS: tuple[Metric, ...] = (
    Accuracy(),
    BalancedAccuracy(),
    LogLoss(),
    RocAuc(),
    AveragePrecision(),
    F1(),
    Precision(),
    Recall(),
    PositiveRate(),
    RootMeanSquaredError(),
    MeanAbsoluteError(),
    RSquared(),
)
METRICS = {metric.name: metric for metric in _METRICS}


def applicable(targets: Rows, predictions: Predictions) -> list[Metric]:
    return [metric for metric in METRICS.values() if metric.applies_to(targets, predictions)]
