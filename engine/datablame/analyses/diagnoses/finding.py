"""What a diagnosis is, and the one shape of what it finds. The overview, the report and `check` draw any of them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from datablame.analyses.changes.change import Change
from datablame.analyses.changes.gain import Gain, confirms
from datablame.analyses.changes.judge import Fold
from datablame.context import measures
from datablame.context.study_context import StudyContext
from datablame.metrics.slices import Sliced
from datablame.numerics.arrays import Array
from datablame.remarks import Remark
from datablame.wording import Scale

State = Literal["fault", "observation", "clear", "unchecked"]
"""An observation is worth knowing and no fault of the data: a hard slice, a few doubtful labels, a question."""


@dataclass(frozen=True)
class Bar:
    name: str
    value: float
    text: str
    is_bad: bool = False


@dataclass(frozen=True)
class Link:
    """A place in the dashboard that tells more."""

    label: str
    page: str
    step: str | None = None
    choices: Mapping[str, str | None] = field(default_factory=dict)


COLUMNS_PAGE = Link("See the columns", "columns")


@dataclass(frozen=True, eq=False)
class Proposal:
    """A change that may mend a finding."""

    change: Change
    reason: str
    gain: Gain | None = None
    """None where the model cannot be retrained."""
    folds: Sequence[Fold] | None = None
    """How it was chosen, if the targets' labels had a part in that."""
    question: str = ""
    """What only the user can answer before it is made. A repair offers such a change, and does not take it."""
    is_backed: bool = False
    """Whether other evidence than its gain shows it to be right. A repair then needs no clear gain to take it."""
    needs_clear_harm: bool = False
    """Whether only clear harm counts against it: right labels make a model surer, which can raise its loss."""
    may_gain_little: bool = False
    """Whether any clear gain confirms it, however small."""
    doubted: Sequence[int] = ()
    """Positions of the targets that may share the fault, and can therefore neither judge it nor choose it."""

    def is_confirmed_by(self, gain: Gain | None) -> bool:
        return confirms(gain, however_slight=self.may_gain_little)


@dataclass(frozen=True, eq=False, kw_only=True)
class Finding:
    state: State
    summary: str
    """A few sentences. One that has a remedy is a `Remark`."""
    lead: str = ""
    """The start of the summary, where that is too long for a headline."""
    subject: str = ""
    """The words of the summary that name the fault, such as a rule."""
    cost: float = np.nan
    """How far it worsens the metric or, for a leak, flatters it. NaN where that is not known."""
    badge: str = ""
    """The cost, or the state, in two or three words."""
    rows: Sequence[Hashable] = ()
    """Ids of training rows or, for a weak slice, of targets."""
    columns: Sequence[Hashable] = ()
    bars: Sequence[Bar] = ()
    """A small picture."""
    links: Sequence[Link] = ()
    proposals: Sequence[Proposal] = ()
    """The main one first."""
    explains: frozenset[str] = frozenset()
    """Kinds of finding that are only its symptoms. If it has `rows`, that holds for those that lie mostly in them."""
    is_notable: bool = False
    """Whether it is an observation that the headline should tell where no fault is found."""
    blind_spot: str = ""
    """What could not be seen with these inputs, as a phrase."""
    remarks: Sequence[Remark] = ()
    """What its figures rest on. Those about the refits behind its gain are added for it."""
    kind: str = ""
    title: str = ""
    """Both are filled in from the diagnosis, unless the finding has a title of its own."""

    @property
    def found(self) -> bool:
        return self.state in ("fault", "observation")

    @property
    def checked(self) -> bool:
        return self.state != "unchecked"

    @property
    def headline(self) -> str:
        return self.lead or self.summary

    @property
    def gain(self) -> Gain | None:
        return self.proposals[0].gain if self.proposals else None

    def with_cost_of(self, gain: Gain) -> "Finding":
        """With the harm that this gain would undo as its cost, and as its picture if it has none."""
        bars = figures(gain.scale, (f"{gain.scale.title} now", gain.before), ("mended", gain.after))
        badge = f"costs {gain.scale.amount(harmed=gain.before, unharmed=gain.after)}"
        return replace(self, cost=gain.size, badge=badge, bars=self.bars or bars)


@dataclass(frozen=True)
class Diagnosis:
    kind: str
    title: str
    looks_for: str
    """As a phrase, for the sentence that says that nothing was found."""
    find: Callable[[StudyContext, Sliced], Finding]
    """It is handed the metric on all the targets. An `UnavailableError` says why it cannot look."""


def counts(bad: tuple[str, int], good: tuple[str, int]) -> tuple[Bar, Bar]:
    """A picture of two named counts."""
    return Bar(*bad, f"{bad[1]:,}", is_bad=True), Bar(*good, f"{good[1]:,}")


def figures(scale: Scale, bad: tuple[str, float], good: tuple[str, float]) -> tuple[Bar, Bar]:
    """A picture of two named values of a metric."""
    first, second = scale.figures(bad[1], good[1])
    return Bar(bad[0], scale.shown(bad[1]), first, is_bad=True), Bar(good[0], scale.shown(good[1]), second)


def with_and_without(context: StudyContext, metric: Sliced, targets: Array) -> tuple[float, float]:
    """The metric, and the same without the targets of this mask: NaN if it then has no value."""
    others = Sliced(metric.metric, np.flatnonzero(~targets))
    rest = measures.value(context, others) if measures.has_value(context, others) else np.nan
    return measures.value(context, metric), rest
