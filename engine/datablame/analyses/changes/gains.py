"""Whether a change to the training data really helped: every metric before and after it, with intervals."""

from dataclasses import asdict, dataclass, field

import numpy as np
import pandas as pd

from datablame.analyses.changes import intervals
from datablame.analyses.changes.refits import Refitted
from datablame.data.rows import Rows
from datablame.metrics import registry
from datablame.metrics.losses import ModelLoss
from datablame.metrics.slices import Sliced, only
from datablame.numerics.arrays import Array

LEAST_ROWS = 5
_OPENINGS = {
    "better": "The gain is real",
    "changed": "The change is clear",
    "mixed": "The gain has a price",
    "worse": "The model got worse",
    "no clear change": "No clear change",
    "optimistic": "It looks better, but that is optimistic",
}


@dataclass(frozen=True)
class Gain:
    """Whether a change to the training data helped, from `Study.what_if` or `Study.diff`. Print it for a sentence.

    A gain is an improvement, so it is positive both where a loss falls and where an accuracy rises.

    Attributes:
        loss: The name of the metric: the model's loss, unless another was asked for.
        before: The metric before the change.
        after: The metric after the change, by retraining.
        low: The low end of the gain's 95% interval.
        high: The high end of that interval.
        rows: How many targets the metric was measured on.
        optimistic: Whether those may have helped to choose the change, so that it would seem to help even if it did
            not.
        accuracy_before: The accuracy before the change, or None if the label is not a class.
        accuracy_after: The accuracy after the change, or None.
        metrics: A DataFrame of every metric that applies: `before`, `after`, the `gain` between `low` and `high`, and
            whether it is clearly `worse`.
        has_direction: False for a rate, which is neither better nor worse for rising.
    """

    loss: str
    before: float
    after: float
    low: float
    high: float
    rows: int
    optimistic: bool
    accuracy_before: float | None = None
    accuracy_after: float | None = None
    metrics: pd.DataFrame = field(default_factory=pd.DataFrame, compare=False, repr=False)
    has_direction: bool = True

    @property
    def verdict(self) -> str:
        """The outcome in a word or three.

        It is "better" if the interval lies above 0, "worse" if it lies below, and else "no clear change". In place of
        "better" it is "optimistic" if the gain is, and "mixed" if another metric clearly got worse. A rate that clearly
        moved is "changed".
        """
        if not self.has_direction:
            return "changed" if self.low > 0 or self.high < 0 else "no clear change"
        if self.low > 0 and self.optimistic:
            return "optimistic"
        if self.low > 0:
            return "mixed" if self._other_losses() else "better"
        return "worse" if self.high < 0 else "no clear change"

    @property
    def warnings(self) -> list[str]:
        """A list with a sentence that names the other metrics that clearly got worse, or an empty list."""
        losses = self._other_losses()
        return [f"These got worse: {'; '.join(losses)}."] if losses and self.verdict != "worse" else []

    def _other_losses(self) -> list[str]:
        return [
            f"{row.Index} from {row.before:.3g} to {row.after:.3g}"
            for row in self.metrics.itertuples()
            if row.worse and row.Index != self.loss
        ]

    def __str__(self) -> str:
        rows = "rows that may have helped to choose the change" if self.optimistic else "test rows that no ranking saw"
        accuracy = ""
        if self.accuracy_before is not None and self.loss != "accuracy":
            accuracy = f", and accuracy from {self.accuracy_before:.1%} to {self.accuracy_after:.1%}"
        sentence = (
            f"{_OPENINGS[self.verdict]}: on {self.rows:,} {rows}, {self.loss} goes from {self.before:.4g} to "
            f"{self.after:.4g} (95% interval of the gain: {self.low:.2g} to {self.high:.2g}){accuracy}."
        )
        return " ".join([sentence, *self.warnings])


def measure(targets: Rows, before: Refitted, after: Refitted, *, metric: Sliced, unseen: Array, loss_name: str) -> Gain:
    """On the targets at the positions `unseen` or, if those are too few, on all of them and optimistic.

    The other metrics are of the same slice, or of all those targets if `metric` is a gap.
    """
    rows = only(targets, unseen)
    optimistic = len(np.intersect1d(unseen, metric.all_positions)) < LEAST_ROWS
    optimistic = optimistic or not metric.applies_to(rows, before.runs[0])
    if optimistic:
        rows, unseen = targets, np.arange(len(targets))

    positions = metric.positions if metric.against is None else np.arange(len(targets))
    listed = {metric.title: metric}
    for other in (ModelLoss(loss_name), *registry.applicable(only(rows, positions), before.runs[0])):
        listed.setdefault(other.title, Sliced(other, positions))
    changes = {title: intervals.compare(one, rows, before, after) for title, one in listed.items()}
    table = pd.DataFrame.from_dict({title: asdict(change) for title, change in changes.items()}, "index")
    has_direction = [one.greater_is_better is not None or one.against is not None for one in listed.values()]
    table["worse"] = (table["high"] < 0) & np.array(has_direction)

    main, accuracy = changes[metric.title], changes.get("accuracy")
    return Gain(
        loss=metric.title,
        before=main.before,
        after=main.after,
        low=main.low,
        high=main.high,
        rows=len(np.intersect1d(unseen, metric.all_positions)),
        optimistic=optimistic,
        accuracy_before=None if accuracy is None else accuracy.before,
        accuracy_after=None if accuracy is None else accuracy.after,
        metrics=table.rename_axis("metric"),
        has_direction=has_direction[0],
    )
