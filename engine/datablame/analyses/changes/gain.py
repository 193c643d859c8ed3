"""The judge's answer: every metric before and after a change, with intervals, a verdict and its sentence."""

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import pandas as pd

from datablame import remarks
from datablame.remarks import Remark, Remarked
from datablame.wording import Scale, counted, figure

_OPENINGS = {
    "better": "The gain is real",
    "changed": "The change is clear",
    "mixed": "The gain has a price",
    "worse": "The model got worse",
    "no clear change": "No clear change",
    "optimistic": "It looks better, but that is optimistic",
    "no better than random": "It does not clearly beat random rows",
    "honest": "The leak is gone, and this score is honest",
    "too few rows to tell": "Too few test rows are left to judge this change",
}
_LEAST_GAIN = 0.01
"""As a share of the metric's distance from perfect. With many test rows, a smaller gain can be clear and no news."""


@dataclass(frozen=True)
class Gain(Remarked):
    """Whether a change to the training data helped, from `Study.what_if` or `Study.diff`. Print it for a sentence.

    A gain is an improvement, so it is positive both where a loss falls and where an accuracy rises.

    Attributes:
        loss: The name of the metric: the model's loss, unless another was asked for.
        before: The metric before the change. A squared error stays squared in every figure here, though the sentences
            give its root, the RMSE.
        after: The metric after the change, by retraining.
        low: The low end of the gain's 95% interval.
        high: The high end of that interval.
        rows: How many targets the metric was measured on.
        optimistic: Whether those may have helped to choose the change, so that it would seem to help even if it did
            not.
        verdict: "better" if the interval lies above 0, "worse" if it lies below, and else "no clear change". In place
            of "better" it is "optimistic" if the gain is, "no better than random" if the same change to random rows
            gains about as much, and "mixed" if another metric clearly got worse. A rate that clearly moved is
            "changed". Removing all leaks is "honest", and with nothing to judge by it is "too few rows to tell".
        scale: How the metric's figures are told.
        accuracy_before: The accuracy before the change, or None if the label is not a class.
        accuracy_after: The accuracy after the change, or None.
        metrics: A DataFrame of every metric that applies: `before`, `after`, the `gain` between `low` and `high`, and
            whether it is clearly `worse`.
        control: The mean gain from the same change to random rows with the same labels, or None if none was tried.
        remarks: The notes and warnings on how it was judged.
        doubted: How many targets were left out because they are themselves in doubt.
    """

    loss: str
    before: float
    after: float
    low: float
    high: float
    rows: int
    optimistic: bool
    verdict: str
    scale: Scale = field(repr=False)
    accuracy_before: float | None = None
    accuracy_after: float | None = None
    metrics: pd.DataFrame = field(default_factory=pd.DataFrame, compare=False, repr=False)
    control: float | None = None
    remarks: tuple[Remark, ...] = field(default=(), repr=False)
    doubted: int = 0

    @property
    def size(self) -> float:
        """The gain itself, which lies between `low` and `high`."""
        return float(self.metrics["gain"].iloc[0]) if len(self.metrics) else float("nan")

    @property
    def is_real(self) -> bool:
        """Whether the verdict is "better" or "mixed", and the gain is large enough to act on."""
        return self.verdict in ("better", "mixed") and self.size > least_gain(self.scale, self.before)

    @property
    def is_slight(self) -> bool:
        """Whether the verdict is "better" or "mixed", but the gain is too small to act on without other evidence."""
        return self.verdict in ("better", "mixed") and not self.is_real

    @property
    def was_flattered(self) -> bool:
        """Whether the verdict is "honest", and the score is worse without the leak."""
        return self.verdict == "honest" and -self.size > least_gain(self.scale, self.before)

    @property
    def opening(self) -> str:
        """The verdict as the start of a sentence."""
        if self.was_flattered:
            return "The old score was flattered, and this one is honest"
        return "The gain is clear but small" if self.is_slight else _OPENINGS[self.verdict]

    @property
    def outcome(self) -> str:
        """The verdict as a clause, for a finding whose change brings no real gain."""
        return self.opening[0].lower() + self.opening[1:]

    @property
    def movement(self) -> str:
        """The metric and its change in words, such as "loss falls by 12%"."""
        return f"{self.scale.title} {self.scale.movement(self.before, self.after)}"

    @property
    def harm(self) -> str:
        """What the rows that the change undoes do, in words such as "raise your test loss by 12%"."""
        return self.scale.harm(harmed=self.before, unharmed=self.after) + self.caveat

    @property
    def caveat(self) -> str:
        """The words that follow a figure if doubted targets were left out of it."""
        return f" (leaving out {counted(self.doubted, 'test row')} that may be faulty too)" if self.doubted else ""

    @property
    def judges(self) -> str:
        """The rows that it was measured on, in words."""
        if self.verdict == "honest":
            return f"{self.rows:,} test rows{self.caveat}"
        which = "rows that may have helped to choose" if self.optimistic else "test rows that had no part in choosing"
        return f"{self.rows:,} {which} the change{self.caveat}"

    def __str__(self) -> str:
        if not len(self.metrics):
            return f"{self.opening}."
        shown, title, (low, high) = self.scale.shown, self.loss, (self.low, self.high)
        if self.scale.is_squared:
            title = f"the {self.scale.title}"
            low, high = (shown(self.before) - shown(self.before - bound) for bound in (low, high))
        accuracy = ""
        if self.accuracy_before is not None and self.loss != "accuracy":
            accuracy = f", and accuracy from {self.accuracy_before:.1%} to {self.accuracy_after:.1%}"
        interval = f" (95% interval of the gain: {figure(low, 2)} to {figure(high, 2)})"
        sentence = (
            f"{self.opening}: on {self.judges}, {title} goes from {figure(shown(self.before), 4)} to "
            f"{figure(shown(self.after), 4)}{'' if self.verdict == 'honest' else interval}{accuracy}."
        )
        return " ".join([sentence, *self.warnings])


def confirms(gain: Gain | None, *, however_slight: bool) -> bool:
    """Whether it bears out the change. Where other evidence does too, any clear gain will do."""
    return gain is not None and (gain.is_real or (gain.is_slight and however_slight))


def least_gain(scale: Scale, value: float) -> float:
    """The smallest gain that is worth acting on, for a metric with this value."""
    return _LEAST_GAIN * max(abs(value if scale.rises_with_harm or value < 0 else 1 - value), 1e-9)


def to_json(gain: Gain) -> str:
    plain = {one.name: getattr(gain, one.name) for one in fields(gain)}
    parts = {"scale": asdict(gain.scale), "metrics": gain.metrics.to_dict(), "remarks": remarks.to_json(gain.remarks)}
    return json.dumps(plain | parts)


def from_json(text: object) -> Gain:
    plain: dict[str, Any] = json.loads(str(text))
    plain["scale"], plain["remarks"] = Scale(**plain["scale"]), tuple(remarks.from_json(plain["remarks"]))
    return Gain(**plain | {"metrics": pd.DataFrame(plain["metrics"]).rename_axis("metric")})
