"""The targets in two halves: one chooses among rules, and the other confirms the choice."""

from dataclasses import dataclass

import numpy as np

from datablame.context.study_context import StudyContext
from datablame.errors import UnavailableError
from datablame.numerics.arrays import Array
from datablame.remarks import Remedy

LEAST_TARGETS = 5
"""In each half."""


@dataclass(frozen=True, eq=False)
class Halves:
    selection: Array
    evaluation: Array
    """Both are positions among the targets."""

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
        if min(len(halves.selection), len(halves.evaluation)) < LEAST_TARGETS:
            raise UnavailableError(
                f"{len(positions):,} usable targets are too few to choose a rule on one half and confirm it on the "
                f"other; give {4 * LEAST_TARGETS} or more, or ask influence() about single rows."
            )
        context.ranked_targets.record(halves.selection)
        return halves
