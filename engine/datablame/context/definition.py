"""Everything that defines a study, as the user gave it. This is what a saved study holds."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Literal

from datablame.data.column_roles import Roles
from datablame.data.io.source import Source
from datablame.errors import OptionError, choices
from datablame.metrics.registry import METRICS
from datablame.models.user_model import UserModel
from datablame.store.decisions import Decision


@dataclass(frozen=True, eq=False)
class StudyDefinition:
    train: Source
    test: Source | None = None
    roles: Roles = field(default_factory=Roles)
    model: UserModel = field(default_factory=UserModel)
    seed: int = 0
    metric: str = "loss"
    """What questions about the targets as a whole follow, unless they name another measure."""
    positive: Hashable | None = None
    """The class that metrics such as precision are about."""
    title: str | None = None
    verified: Literal["test", "all"] | None = None
    """Whose labels are known to be right. Single training rows are marked in `train.verified`."""
    decisions: tuple[Decision, ...] = ()
    skipped: tuple[int, ...] = ()
    """Positions in the training input of the undecided rows that a review has passed over."""
    encoding: tuple[str, ...] = ()
    """How the sources' vectors were made, in words."""
    held_out: tuple[int, ...] = ()
    """Positions in the training input of the rows that were held out before it was corrected."""
    ranked_targets: tuple[int, ...] | None = ()
    """Positions among the targets of those that rows were ranked for before saving. None if that was not recorded."""
    left_out: tuple[int, ...] | Literal["identical"] | None = None
    """Positions in the training input of the copies of test rows that the trained default model was fitted without.
    "identical" stands for those that `migrations.identical_copies` finds."""
    owner: str = ""
    """A visitor's tag, for a study kept on a shared server. It is not saved."""

    def __post_init__(self) -> None:
        if not isinstance(self.seed, Integral) or not 0 <= self.seed < 2**31:
            raise OptionError(f"seed must be a whole number from 0 to {2**31 - 1}; got {self.seed!r}.")
        names = ("loss", *METRICS)
        if not isinstance(self.metric, str) or self.metric not in names:
            raise OptionError(f"There is no metric {self.metric!r}; {choices(self.metric, names)}")
        if not isinstance(self.positive, str | int | float | None):
            raise OptionError(f"positive is a {type(self.positive).__name__}; give one class, as the label spells it.")

    def without_vectors(self) -> "StudyDefinition":
        train, test = (source and replace(source, vectors=None) for source in (self.train, self.test))
        return replace(self, train=train or self.train, test=test, encoding=())
