"""A study's targets with their predictions, to be listed and searched."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from datablame._service.memo import Memo
from datablame._service.row_sets import NamedRows
from datablame.analyses.performance.performance_tables import predictions_table
from datablame.context import measures
from datablame.context.study_context import StudyContext
from datablame.metrics import registry
from datablame.metrics.slices import Sliced
from datablame.numerics.arrays import Array
from datablame.pandas_versions import TEXT
from datablame.results import beside
from datablame.row_display import without_pictures

_SEARCHED_COLUMNS = 100


class TargetTable(NamedRows):
    def __init__(self, context: StudyContext, memo: Memo) -> None:
        super().__init__(context.raw_rows.targets.ids)
        self._context = context
        self._targets = context.raw_rows.targets
        self._memo = memo
        self.kind = "test" if context.raw_rows.has_test else "training"
        """Which rows the targets are, as a word for a sentence."""

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return predictions_table(self._context, "targets")

    def prediction_at(self, position: int) -> dict[str, Any]:
        return dict(self.predictions.iloc[[position]].to_dict("records")[0])

    def mean_loss(self, positions: Array) -> float:
        """Weighted, unless all these targets have a weight of 0."""
        weights = self._targets.weights[positions]
        losses = self.predictions["loss"].to_numpy()[positions]
        return float(np.average(losses, weights=weights if weights.any() else None))

    @property
    def selection(self) -> Array:
        """Positions of those that may help to choose a fix. The others judge it."""
        return self._context.selection_targets

    def record_all_as_seen(self) -> None:
        self._memo.remember("all seen", lambda: self._context.ranked_targets.record(np.arange(len(self._targets))))

    def has_figure(self, measure: str, positions: Array) -> bool:
        return measures.has_value(self._context, Sliced(measures.find_metric(self._context, measure), positions))

    def figure(self, measure: str, positions: Array) -> float:
        """The metric of these targets."""
        metric = measures.sliced_metric(self._context, measure, targets=self.ids_at(positions))
        return measures.value(self._context, metric)

    @cached_property
    def metric_titles(self) -> dict[str, str]:
        """By name, the loss and each metric that labels of this kind can have. It needs no model."""
        train, targets = self._context.raw_rows.train, self._targets
        constant = train.target_type.baseline(train.labels, train.weights, targets.labels)
        names = {metric.name: metric.title for metric in registry.applicable(targets, constant)}
        if self._context.definition.metric != "log_loss":
            names.pop("log_loss", None)
        return {"loss": "error" if self._context.raw_rows.task == "regression" else "loss", **names}

    def rows(self, positions: Array) -> pd.DataFrame:
        """Targets as themselves: the label, then the prediction, then the other cells."""
        findings = self.predictions.iloc[positions].drop(columns="label")
        if "error" in (told := self.told(findings)):
            findings = findings.drop(columns="loss").assign(error=told["error"])
        table = beside(findings, self._targets.shown(positions))
        label = table.columns[self.predictions.shape[1] - 1]
        return table[[label, *(name for name in table.columns if name != label)]]

    def told(self, predictions: pd.DataFrame) -> dict[str, pd.Series]:
        """Some rows' `loss` or, for numbers, their `error` in the label's own unit; and then what is `predicted`."""
        is_squared = measures.scale_of(self._context, measures.find_metric(self._context, "loss")).is_squared
        losses = {"error": predictions["loss"] ** 0.5} if is_squared else {"loss": predictions["loss"]}
        return losses | {"predicted": predictions["predicted"]}

    def worst_first(self, search: str = "") -> Array:
        """Positions of the targets that hold every word of the search, by falling loss. An exact id comes first."""
        return self._memo.remember(("targets", search), lambda: self._search(search))

    @cached_property
    def cells(self) -> Array:
        """For classes, a number for each target that tells its cell of the confusion matrix."""
        return np.asarray(self.predictions.groupby(["label", "predicted"], observed=True).ngroup())

    def _search(self, search: str) -> Array:
        matches = np.ones(len(self._targets), bool)
        for word in search.lower().split():
            matches &= self._row_texts.str.contains(word, regex=False).to_numpy()
        order = np.argsort(-self.predictions["loss"].to_numpy(), kind="stable")
        order = order[matches[order]]
        is_exact = order == self.position_of(search.strip())
        return np.concatenate([order[is_exact], order[~is_exact]])

    @cached_property
    def _row_texts(self) -> pd.Series:
        cells = without_pictures(self._targets.table).iloc[:, :_SEARCHED_COLUMNS].astype(TEXT).reset_index(drop=True)
        return pd.Series(self._id_texts, dtype=TEXT).str.cat(cells, sep="\n", na_rep="").str.lower()
