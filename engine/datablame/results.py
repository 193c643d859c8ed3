"""What a study returns. A positive score always means that the row helps."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datablame.errors import OptionError, TooLargeError
from datablame.progress import in_stages
from datablame.progress_display import shown
from datablame.remarks import Remark
from datablame.row_display import summary_html, summary_text

if TYPE_CHECKING:
    from datablame.plots.style import Figure

Values = NDArray[np.float64]
RowLookup = Callable[[NDArray[np.intp]], pd.DataFrame]

MAX_VALUES = 50_000_000
"""The most scores that `Influence.values` holds: 400 MB."""
_EVEN_SHARE = 0.3
"""Scores count as evenly spread if it takes this share of the rows to hold half of them. Equal ones take 0.5."""


class Unit(StrEnum):
    LOSS_CHANGE = "loss change on removal"
    CENTRED_LOSS_CHANGE = "loss change on removal from a smaller training set, centred"
    UTILITY_SHARE = "share of a total loss drop"
    NEIGHBOUR_SHARE = "share of a nearest-neighbour model's utility"
    PREDICTION_CHANGE = "fall in the prediction on removal"
    METRIC_CHANGE = "worsening of the metric on removal"
    LOGIT_SHARE = "share of a logit"
    RANKING = "ranking only"
    ROW_VALUE = "per-row value with no target"


@dataclass(frozen=True, repr=False, eq=False)
class Influence:
    """The influence of each training row on each target, from `Study.influence`.

    A positive score means that the row helps. Start with `harmful()`, `helpful()` and `plot()`. `values` has every
    score. With many targets, only their mean is computed until you ask for more.

    Attributes:
        method: The estimator's name.
        unit: What a score measures, such as "loss change on removal" or "ranking only". Scores of different units
            cannot be compared.
        target_ids: The targets' ids, in the order of the rows of `values`.
        train_ids: The training rows' ids, in the order of the columns of `values`.
        joint: Whether there is one score for the targets together, in place of one for each.
        measure: What is explained: the targets' "loss", their "prediction", a metric, or the "gap" between two slices.
        warnings: Reasons to doubt the result, as sentences. Those on single targets' scores come with these scores.
        notes: What was chosen or assumed for you, as sentences.
        sides: In words, what a row with a negative score does, and what one with a positive score does.
    """

    method: str
    unit: str
    target_ids: pd.Index
    train_ids: pd.Index
    joint: bool
    measure: str
    warnings: list[Remark]
    notes: list[Remark]
    _values: Values | None
    """None where they are left until they are asked for."""
    _mean: Values
    _rows: RowLookup
    _compute: Callable[[pd.Index], Values]
    """The scores for some of the targets."""
    _stderr: Callable[[], Values | None] = lambda: None
    _metric: object = None
    """What retraining would measure to check these scores. None for a prediction."""
    sides: tuple[str, str] = ("hurts", "helps")
    _positive_harms: bool = False
    """Whether the rows to drop are those with positive scores, as they are if they widen a gap."""

    @cached_property
    def values(self) -> Values:
        """The scores, as an array of shape (targets, training rows), or (1, training rows) for a joint result.

        Raises:
            TooLargeError: There are over 50 million. The methods of this class still work.
        """
        if self._values is not None:
            return self._values
        if self._is_too_large:
            raise TooLargeError(
                f"{len(self.target_ids):,} targets by {len(self.train_ids):,} training rows is more than "
                f"{MAX_VALUES:,} scores; pass fewer targets or joint=True, or use helpful(), harmful() and top()."
            )
        with shown("Scoring the rows"):
            return self._compute(self.target_ids)

    @cached_property
    def stderr(self) -> Values | None:
        """The standard errors, shaped like `values`. None if the estimator does not sample, or they are too many."""
        with shown("Measuring the scores' error"):
            return None if self._is_too_large else self._stderr()

    def ranking(self, target: Hashable | None = None) -> pd.Series:
        """Give every training row's score.

        Args:
            target: A target's id. By default, the mean over the targets.

        Returns:
            A Series by training row id, in the order of the training data.

        Raises:
            OptionError: `target` is not among `target_ids`, or the scores are for a metric of all targets together.
        """
        if target is None:
            scores = self._mean
        elif not isinstance(target, Hashable) or target not in self.target_ids:
            raise OptionError(f"Row {target!r} is not a target of this result; choose one of target_ids.")
        elif self._by_target is None:
            with shown("Scoring the rows"):
                scores = self._compute(self.target_ids[[self.target_ids.get_loc(target)]])[0]
        else:
            scores = self._by_target[self.target_ids.get_loc(target)]
        return pd.Series(scores, index=self.train_ids, name="score", copy=True)

    def helpful(self, k: int = 10, target: Hashable | None = None) -> pd.DataFrame:
        """List the training rows with the highest scores.

        Args:
            k: How many rows.
            target: A target's id. By default, the mean over the targets.

        Returns:
            A DataFrame by row id, the most helpful first, with the `score` and the row's own columns.

        Raises:
            OptionError: `k` is negative, or `target` is not among `target_ids`.
        """
        return _top(self.ranking(target).to_numpy(), k, -1, self._rows, self.warnings)

    def harmful(self, k: int = 10, target: Hashable | None = None) -> pd.DataFrame:
        """List the training rows with the lowest scores.

        Args:
            k: How many rows.
            target: A target's id. By default, the mean over the targets.

        Returns:
            A DataFrame by row id, the most harmful first, with the `score` and the row's own columns.

        Raises:
            OptionError: `k` is negative, or `target` is not among `target_ids`.
        """
        return _top(self.ranking(target).to_numpy(), k, 1, self._rows, self.warnings)

    def to_frame(self) -> pd.DataFrame:
        """Give every training row's score for the mean over the targets.

        Returns:
            A DataFrame by row id with the `score`, and its `stderr` where that is known. `attrs` has the `method`,
            `unit`, `warnings` and `notes`.
        """
        stderr = self.stderr if self.joint or len(self.target_ids) == 1 else None
        return _as_frame(self._mean, None if stderr is None else stderr[0], self)

    @shown("Finding each target's top rows")
    def top(self, k: int = 10) -> pd.DataFrame:
        """List each target's most helpful and most harmful rows. It works even where `values` would be too large.

        Args:
            k: How many rows of each side, for each target.

        Returns:
            A DataFrame by `target`, `side` ("helpful" or "harmful") and `rank`, with the `row` id and its `score`.

        Raises:
            OptionError: `k` is negative, or the scores are for a metric of all targets together.
        """
        check_count(k)
        k = min(k, len(self.train_ids))
        positions, values = [], []
        for scores in self._scores_by_target():
            for keys in (-scores, scores):
                best = np.argpartition(keys, k - 1)[:k]
                best = best[np.argsort(keys[best], kind="stable")]
                positions.append(best)
                values.append(scores[best])
        index = pd.MultiIndex.from_product(
            [self.target_ids.to_flat_index(), ["helpful", "harmful"], range(1, k + 1)], names=["target", "side", "rank"]
        )
        row_ids = self.train_ids.to_flat_index()[np.concatenate(positions)]
        return pd.DataFrame({"row": row_ids, "score": np.concatenate(values)}, index)

    def plot(self, k: int = 8, target: Hashable | None = None, *, mark: Hashable | None = None) -> "Figure":
        """Draw the most helpful and the most harmful rows as bars.

        Args:
            k: How many rows of each side.
            target: A target's id. By default, the mean over the targets.
            mark: The id of a row to highlight.

        Returns:
            A Plotly figure. A notebook shows it, and its `write_html` saves it.

        Raises:
            OptionError: `k` is negative, or `target` is not among `target_ids`.
        """
        scores = self.ranking(target).to_numpy()
        positions = np.r_[highest_positive(scores, k), highest_positive(-scores, k)[::-1]]
        return _bars(self, scores, positions, sides=self.sides, marked=mark, positive_harms=self._positive_harms)

    @property
    def _by_target(self) -> Values | None:
        """`values`, if they are at hand and have a row for each target."""
        return None if self.joint else vars(self).get("values", self._values)

    @property
    def _is_too_large(self) -> bool:
        return self._values is None and len(self.target_ids) * len(self.train_ids) > MAX_VALUES

    def _scores_by_target(self) -> Iterator[Values]:
        """Each target's scores, of shape (training rows,). Those that are not held are computed in batches."""
        if self._by_target is not None:
            yield from self._by_target
            return
        batch_size = max(1, MAX_VALUES // 2 // len(self.train_ids))
        batches = [self.target_ids[start : start + batch_size] for start in range(0, len(self.target_ids), batch_size)]
        for scores in in_stages(self._compute, batches, "Scoring the targets in batches"):
            yield from scores

    def __repr__(self) -> str:
        return summary_text(self._headline(), self.warnings, self.notes)

    def _headline(self) -> str:
        targets = "1 target" if len(self.target_ids) == 1 else f"{len(self.target_ids):,} targets"
        of = "" if self.measure == "loss" else f"the {self.measure} of "
        return f"Influence by {self.method} of {len(self.train_ids):,} rows on {of}{targets} ({self.unit})"

    def _repr_html_(self) -> str:
        tables = {"Most helpful": self.helpful(5), "Most harmful": self.harmful(5)}
        return summary_html(self._headline(), self.warnings, tables, self.notes)


@dataclass(frozen=True, repr=False, eq=False)
class SelfInfluence:
    """The influence of each training row on its own prediction, from `Study.self_influence`.

    A high score means that the model has memorised the row. Under "data-oob", a low score is the suspicious one.

    Attributes:
        method: The estimator's name.
        unit: What a score measures, such as "loss change on removal" or "ranking only".
        train_ids: The training rows' ids.
        values: The scores, as an array in the order of `train_ids`.
        stderr: Their standard errors, or None if the estimator does not sample.
        warnings: Reasons to doubt the result, as sentences.
        notes: What was chosen or assumed for you, as sentences.
    """

    method: str
    unit: str
    train_ids: pd.Index
    values: Values
    stderr: Values | None
    warnings: list[Remark]
    notes: list[Remark]
    _rows: RowLookup = field(repr=False)

    def to_frame(self) -> pd.DataFrame:
        """Give every training row's score.

        Returns:
            A DataFrame by row id with the `score`, and its `stderr` where that is known. `attrs` has the `method`,
            `unit`, `warnings` and `notes`.
        """
        return _as_frame(self.values, self.stderr, self)

    def top(self, k: int = 10) -> pd.DataFrame:
        """List the most memorised rows or, under "data-oob", the least valued.

        Args:
            k: How many rows.

        Returns:
            A DataFrame by row id, with the `score` and the row's own columns.

        Raises:
            OptionError: `k` is negative.
        """
        return _top(self.values, k, 1 if self.unit == Unit.ROW_VALUE else -1, self._rows, self.warnings)

    def plot(self, k: int = 16, *, mark: Hashable | None = None) -> "Figure":
        """Draw the rows of `top(k)` as bars.

        Args:
            k: How many rows.
            mark: The id of a row to highlight.

        Returns:
            A Plotly figure.

        Raises:
            OptionError: `k` is negative.
        """
        check_count(k)
        order = np.argsort(self.values if self.unit == Unit.ROW_VALUE else -self.values, kind="stable")[:k]
        return _bars(self, self.values, order[np.isfinite(self.values[order])], marked=mark)

    def __repr__(self) -> str:
        return summary_text(self._headline(), self.warnings, self.notes)

    def _headline(self) -> str:
        return f"Self-influence by {self.method} of {len(self.train_ids):,} rows ({self.unit})"

    def _repr_html_(self) -> str:
        return summary_html(self._headline(), self.warnings, {"Most memorised": self.top(5)}, self.notes)


@dataclass(frozen=True, eq=False, kw_only=True)
class Table:
    """The base of the results that are a table and a few facts about it."""

    table: pd.DataFrame
    warnings: list[Remark]


def documented(table: pd.DataFrame, remarks: Iterable[Remark], **facts: Any) -> pd.DataFrame:
    """A table as the public methods hand it out: with its `notes`, its `warnings` and these facts in `attrs`."""
    frame, distinct = table.copy(deep=False), dict.fromkeys(remarks)
    notes = [str(remark) for remark in distinct if remark.level != "warning"]
    frame.attrs = {**facts, "notes": notes, "warnings": [str(one) for one in distinct if one.level == "warning"]}
    return frame


def beside(findings: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """The findings, then the rows' columns. One of those that is named like a finding gets the suffix (data)."""
    clashes = {name: f"{name} (data)" for name in rows.columns if name in findings.columns}
    return pd.concat([findings.set_axis(rows.index), rows.rename(columns=clashes)], axis=1)


def highest_positive(values: Values, k: int) -> NDArray[np.intp]:
    """Positions of the k highest values above 0, the highest first, without sorting all."""
    check_count(k)
    values, k = np.nan_to_num(values), min(k, len(values))
    cutoff = np.partition(values, -k)[-k]
    positions = np.flatnonzero((values >= cutoff) & (values > 0))
    return positions[np.argsort(-values[positions], kind="stable")[:k]]


def holding_half(scores: Values) -> tuple[int, bool]:
    """How few rows hold half of all the positive scores, and whether that is few enough to stand out."""
    totals = np.cumsum(np.sort(np.maximum(scores, 0))[::-1])
    count = int(np.searchsorted(totals, totals[-1] / 2)) + 1 if totals[-1] else 0
    return count, 0 < count < _EVEN_SHARE * len(scores)


def _bars(result: Influence | SelfInfluence, scores: Values, positions: NDArray[np.intp], **options: Any) -> "Figure":
    from datablame.plots import row_bars  # Plotly is loaded only for those who plot.

    return row_bars.bars(result._rows, scores, positions, title=f"{result.unit}, by {result.method}", **options)


def _as_frame(scores: Values, stderr: Values | None, result: Influence | SelfInfluence) -> pd.DataFrame:
    table = pd.DataFrame({"score": scores}, result.train_ids)
    if stderr is not None:
        table["stderr"] = stderr
    return documented(table, [*result.notes, *result.warnings], method=result.method, unit=str(result.unit))


def check_count(k: int) -> None:
    if not isinstance(k, Integral) or k < 0:
        raise OptionError(f"k is a number of rows, so it must be a whole number from 0 up; got {k!r}.")


def _top(scores: Values, k: int, sign: int, rows: RowLookup, warnings: list[Remark]) -> pd.DataFrame:
    check_count(k)
    order = np.argsort(sign * scores, kind="stable")[:k]
    return documented(beside(pd.DataFrame({"score": scores[order]}), rows(order)), warnings)
