"""What an estimator declares, and what it is handed.

The dashboard's form, the command line's options and the reason why a method is unavailable all come from here.
"""

import dataclasses
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Generic, TypeVar

import numpy as np

from datablame.data.rows import Dataset, Rows
from datablame.errors import OptionError, UnavailableError, choices, listing
from datablame.models.capabilities import Capability
from datablame.models.model import Model
from datablame.numerics.arrays import Array
from datablame.parallel.pool import Pool
from datablame.remarks import Remark
from datablame.store.cache import Cache

Options = TypeVar("Options")

_KINDS: dict[type, tuple[Any, str]] = {
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    bool: (bool | np.bool_, "true or false"),
    str: (str, "text"),
}


@dataclass(frozen=True, eq=False)
class Problem:
    model: Model
    data: Dataset
    positions: Array
    """Which of `data.targets` are asked about."""
    joint: bool
    seed: int
    cache: Cache
    """For whatever does not depend on the targets."""
    pool: Pool
    model_cache: Cache | None = None
    """Where the targets have made-up labels, the cache of the study itself, for what does not depend on any target."""
    needs_stderr: bool = True
    """If not, an estimator may skip the work that only serves the standard errors."""
    most_refits: int = 40
    """Of those that an estimator makes unasked. Each further one gains less."""

    @property
    def train(self) -> Rows:
        return self.data.train

    @property
    def targets(self) -> Rows:
        return self.data.targets.take(self.positions)

    @property
    def shares(self) -> Array:
        """Each target's share of the mean loss."""
        weights = self.data.targets.weights[self.positions]
        return np.asarray(weights / weights.sum()) if weights.any() else np.full(len(weights), 1 / len(weights))

    @property
    def joint_shares(self) -> Array | None:
        return self.shares if self.joint else None

    @property
    def _score_shape(self) -> tuple[int, int]:
        return 1 if self.joint else len(self.positions), len(self.train)

    def reduced(self, by_target: Array) -> Array:
        """An array with targets on its first axis, averaged over them if the question is joint."""
        return np.tensordot(self.shares, by_target, 1)[None] if self.joint else by_target

    def by_rows(self, parts: Iterable[tuple[slice, Array]]) -> Array:
        """Assemble blocks of shape (some training rows, targets)."""
        values = np.empty(self._score_shape)
        shares = self.shares
        for rows, block in parts:
            values[:, rows] = block @ shares if self.joint else block.T
        return values

    def by_targets(self, parts: Iterable[tuple[slice, Array]]) -> Array:
        """Assemble blocks of shape (some targets, training rows)."""
        values = np.zeros(self._score_shape)
        shares = self.shares
        for targets, block in parts:
            if self.joint:
                # Not BLAS, whose threads would go on spinning against those that compute the next part.
                values[0] += np.einsum("t,tr->r", shares[targets], block)
            else:
                values[targets] = block
        return values


@dataclass(frozen=True, eq=False)
class Scores:
    values: Array
    """(targets, training rows), with one row if joint; or (training rows,) for self-influence."""
    warnings: list[Remark] = field(default_factory=list)
    stderr: Array | None = None
    unit: str | None = None
    """Set where an option makes the unit differ from the estimator's own."""
    notes: list[Remark] = field(default_factory=list)
    """How the scores were computed, where that was chosen for the user."""
    seconds: float = 0.0
    """What that took, beyond the shared steps that were already cached."""

    def noted(self, *sentences: str) -> "Scores":
        return dataclasses.replace(self, notes=[*self.notes, *(Remark.note("method", one) for one in sentences)])

    def warned(self, *sentences: str) -> "Scores":
        warnings = [*self.warnings, *(Remark.warning("method", one) for one in sentences)]
        return dataclasses.replace(self, warnings=warnings)


@dataclass(frozen=True)
class Option:
    name: str
    kind: type
    default: Any
    help: str
    allowed: tuple[str, ...] = ()
    least: float | None = None
    most: float | None = None

    def checked(self, value: Any) -> Any:
        if value is None and self.default is None:
            return None
        if self.allowed and value not in self.allowed:
            raise OptionError(f"There is no {self.name} {value!r}; {choices(value, self.allowed)}")
        accepted_type, description = _KINDS[self.kind]
        is_valid = isinstance(value, accepted_type)
        if self.least is not None:
            description += f" from {self.least:g} "
            description += "up" if self.most is None else f"to {self.most:g}"
            is_valid = (
                is_valid and not isinstance(value, bool) and self.least <= value <= (self.most or sys.float_info.max)
            )
        if not is_valid:
            raise OptionError(f"{self.name} must be {description}; got {value!r}.")
        return self.kind(value)


def option(default: Any, help: str, kind: type | None = None, **limits: Any) -> Any:
    """A field of an options dataclass. `limits` are `allowed`, `least` and `most`."""
    return field(default=default, metadata={"help": help, "kind": kind or type(default), **limits})


@dataclass(frozen=True)
class Estimator(Generic[Options]):
    name: str
    title: str
    family: str
    unit: str
    idea: str
    """One sentence for someone who has not met the method."""
    formula: str
    """In LaTeX."""
    assumes: str
    cost: str
    citation: str
    needs: tuple[Capability[Any], ...]
    """Any one of these will do."""
    options: type[Options]
    seconds: Callable[[Problem, Options], float]
    """The rough cost with an empty cache. For self-influence, the problem is joint and has a target for each row."""
    pairwise: Callable[[Problem, Options], Scores] | None
    self_influence: Callable[[Problem, Options], Scores] | None
    anytime: bool = False
    """Whether it has a rough result long before it is done."""
    pools_refits: bool = False
    """Whether it has its own way with the option `refits`. Otherwise its scores on each half are averaged."""
    also_needs: tuple[Capability[Any], ...] = ()
    """Any one of these as well."""

    def why_not(self, model: Model) -> str | None:
        for alternatives in filter(None, (self.needs, self.also_needs)):
            reasons = [model.why_not(capability) for capability in alternatives]
            if None not in reasons:
                return reasons[0]
        return None

    def check_retrained(self, model: Model) -> None:
        if (reason := self.why_not(model)) is not None:
            raise UnavailableError(f"The method {self.name} is unavailable for a retrained model because {reason}.")

    def declared_options(self) -> list[Option]:
        """The method's own first, and then those that it shares with others."""
        fields = sorted(dataclasses.fields(self.options), key=lambda item: item.kw_only is True)  # type: ignore[arg-type]
        return [Option(item.name, default=item.default, **item.metadata) for item in fields]

    def parse(self, values: Mapping[str, object]) -> Options:
        declared = {item.name: item for item in self.declared_options()}
        unknown = [name for name in values if name not in declared]
        if unknown:
            remedy = f"it takes {listing(declared, 12)}" if declared else "it takes none"
            raise OptionError(f"The method {self.name} has no option {unknown[0]!r}; {remedy}.")
        return self.options(**{name: declared[name].checked(value) for name, value in values.items()})
