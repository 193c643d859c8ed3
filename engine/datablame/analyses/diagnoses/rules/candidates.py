"""A group of rows that is worth a closer look, with its rule and its evidence."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from datablame.analyses.changes.judge import LEAST_ROWS
from datablame.analyses.diagnoses.rules import search
from datablame.analyses.diagnoses.rules.columns import Columns
from datablame.context.study_context import StudyContext
from datablame.errors import OptionError, UnavailableError
from datablame.numerics.arrays import Array
from datablame.remarks import Remedy
from datablame.store.digest import digest


@dataclass(frozen=True, eq=False)
class Candidate:
    rule: str
    rows: Array
    """A mask of the training rows."""
    merit: float
    """The logarithm of the odds against chance, roughly."""
    evidence: str = ""
    length: int = 1
    names_label: bool = False
    """Rows that the model gets wrong always seem to harm it, so a rule that picks them by their label proves little."""
    is_anomaly: bool = False
    """Whether the rows are plainly unlike the test rows, whatever they do to the model."""
    phrase: str = ""
    """What follows their number in a sentence, if not "rows with" and the rule."""
    needs_targets: bool = False
    """Whether it was found by looking at the targets' labels."""
    doubted: Array | None = None
    """A mask of the targets that share its fault, and so cannot judge."""
    has_other_unit: bool = False
    is_feature: bool = False
    """Whether it is a doubted value of a feature. The model would then never learn of it, and no target could tell."""

    @classmethod
    def of(cls, found: search.Found, columns: Columns, evidence: str, *, is_anomaly: bool = False) -> "Candidate":
        names_label = any(condition.column is columns.label for condition in found.rule.conditions)
        return cls(
            rule=str(found.rule),
            rows=found.rule.mask(columns.train),
            merit=0.0 if names_label else found.merit,
            evidence=evidence,
            length=len(found.rule),
            names_label=names_label,
            is_anomaly=is_anomaly,
        )


def check_count(k: object) -> None:
    if not isinstance(k, Integral) or isinstance(k, bool) or int(k) < 1:
        raise OptionError(f"k is a number of rules, so it must be a whole number from 1 up; got {k!r}.")


def remembered(context: StudyContext, key: object, find_them: Callable[[], list[Candidate]]) -> list[Candidate]:
    """Through the cache. Rules may name any column, so the whole tables are part of the key."""

    def compute() -> dict[str, Any]:
        return {f"{place} {name}": value for place, one in enumerate(find_them()) for name, value in vars(one).items()}

    data, roles = context.raw_rows, context.definition.roles
    tables = data.train.table, data.targets.table, roles.categories, data.target_type.positive, context.encoding_notes
    entry = context.cache.remember(("rules", key, context.kept("tables", None, lambda: digest(tables))), compute)
    found: dict[str, dict[str, Any]] = {}
    for entry_name, value in entry.items():
        place, name = entry_name.split()
        found.setdefault(place, {})[name] = value if value.ndim else value.item()
    return [Candidate(**found[place]) for place in sorted(found, key=int)]


@dataclass(frozen=True, eq=False)
class Halves:
    """Positions of the targets that choose among rules, and of those that confirm the choice."""

    selection: Array
    evaluation: Array

    @classmethod
    def of(cls, context: StudyContext, positions: Array) -> "Halves":
        """The study's seeded halves, of these targets. The first is recorded as seen."""
        if not context.raw_rows.has_test:
            raise UnavailableError(
                "A rule is confirmed on rows that the model was not trained on, and there are none; "
                "give test rows, or ",
                Remedy("refit", True),
                " to hold some out.",
            )
        is_selecting = np.isin(positions, context.selection_targets)
        halves = cls(positions[is_selecting], positions[~is_selecting])
        if min(len(halves.selection), len(halves.evaluation)) < LEAST_ROWS:
            raise UnavailableError(
                f"{len(positions):,} usable targets are too few to choose a rule on one half and confirm it on the "
                f"other; give {4 * LEAST_ROWS} or more, or ask influence() about single rows."
            )
        context.ranked_targets.record(halves.selection)
        return halves
