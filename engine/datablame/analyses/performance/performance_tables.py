"""The model's metrics beside those of a constant answer, and its prediction for each row."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from datablame.context import measures
from datablame.context.row_ids import By, named_columns
from datablame.context.study_context import StudyContext
from datablame.data.column_groups import combined_groups, groups_of, natural_ranks
from datablame.errors import OptionError, TooLargeError, choices
from datablame.metrics import registry
from datablame.metrics.losses import ModelLoss, RSquared
from datablame.remarks import Remark
from datablame.results import Table
from datablame.wording import figure

_MOST_GROUPS = 1000
"""A column with more values holds ids or amounts, and no groups."""
_ROW_SETS = ("targets", "train")


class Written(NamedTuple):
    title: str
    model: str
    baseline: str
    """Empty where there is none."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Metrics(Table):
    notes: list[Remark]
    written: dict[str, Written]
    """The figures of all the targets, by the metric's name."""


def measured(context: StudyContext, by: By = None) -> Metrics:
    table = metrics_table(context) if by is None else _metrics_by_group(context, by)
    notes = measures.notes(context, registry.METRICS["f1"]) if len(context.raw_rows.classes) else []
    written = _written(context, table) if by is None else {}
    return Metrics(table=table, warnings=context.warnings, notes=notes, written=written)


def _written(context: StudyContext, table: pd.DataFrame) -> dict[str, Written]:
    metrics, written = {metric.title: metric for metric in registry.METRICS.values()}, {}
    for title, model, baseline in table.itertuples():
        if (metric := metrics.get(title)) is None:  # The model's own loss.
            written[title] = Written(title, figure(model), "")
        elif isinstance(metric, RSquared):  # That of the mean is 0 but for rounding.
            written[metric.name] = Written(title, f"{model:z.3f}", f"{baseline:z.3f}")
        else:
            written[metric.name] = Written(title, *map(measures.scale_of(context, metric).written, (model, baseline)))
    return written


def metrics_table(context: StudyContext) -> pd.DataFrame:
    """By metric, on the targets: `model` and `baseline`."""
    data = context.model_inputs
    targets, predictions = data.targets, context.predictions(data.targets)
    baseline = data.target_type.baseline(data.train.labels, data.train.weights, targets.labels)
    metrics = registry.applicable(targets, predictions)
    figures = {
        metric.title: [metric.value(targets, predictions), metric.value(targets, baseline)] for metric in metrics
    }
    if context.model.loss_name != data.target_type.loss_name:
        figures[context.model.loss_name] = [float(targets.shares @ predictions.losses), np.nan]
    return pd.DataFrame.from_dict(figures, "index", columns=["model", "baseline"]).rename_axis("metric")


def _metrics_by_group(context: StudyContext, by: By) -> pd.DataFrame:
    """By some columns' values among the targets: their `rows`, and each metric. It is NaN where it has no value."""
    targets = context.model_inputs.targets
    predictions = context.predictions(targets)
    columns = named_columns(by, context.raw_rows.targets, "targets")
    groups = [groups_of(cells) for cells in columns]
    codes, names = combined_groups(groups)
    if len(names) > _MOST_GROUPS:
        raise TooLargeError(f"{by!r} has over {_MOST_GROUPS:,} different values; choose a column of groups.")
    metrics = {metric.title: metric for metric in registry.applicable(targets, predictions)}
    metrics.setdefault(context.model.loss_name, ModelLoss(context.model.loss_name))
    figures = []
    for number in range(len(names)):
        positions = np.flatnonzero(codes == number)
        group = targets.take(positions), predictions.take(positions)
        values = {title: metric.value(*group) for title, metric in metrics.items() if metric.applies_to(*group)}
        figures.append({"rows": len(positions), **values})
    ranks = [natural_ranks(cells, group) for cells, group in zip(columns, groups, strict=True)]
    return pd.DataFrame(figures, names, ["rows", *metrics]).iloc[pd.unique(codes[np.lexsort(ranks[::-1])])]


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
    return table
