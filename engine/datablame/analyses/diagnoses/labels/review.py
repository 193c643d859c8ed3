"""A review: what has been decided, and which rows to ask about next. Rows are positions among the labelled rows.

Random rows are taken from one seeded order of all rows. The part of that order which has been gone through is
therefore a random sample, wherever and in whatever order the answers were given.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from datablame.analyses.changes.change import labelled_and_dropped, positions_in
from datablame.context import label_sources
from datablame.context.row_ids import Ids
from datablame.context.study_context import StudyContext
from datablame.data.rows import Dataset
from datablame.errors import OptionError, choices
from datablame.numerics.arrays import Array
from datablame.store.decisions import Action, Decision, History

Order = Literal["informative", "likeliest", "random"]
_RANDOM_EVERY = 4
"""More random rows narrow the count, and fewer mend more labels: `benchmarks/labels.py` has both."""


@dataclass(frozen=True, eq=False)
class Answers:
    labels: Array
    """Each row's label as decided, or else as given."""
    is_kept: Array
    is_decided: Array
    is_answered: Array
    """Whether a person looked at the row and gave its label. Only these rows are evidence."""
    is_confirmed: Array
    """Whether the label was kept in an earlier review, which says nothing of the other rows."""
    skipped: Array
    """Positions, the most recently skipped last."""

    @classmethod
    def of(cls, data: Dataset, history: History) -> "Answers":
        rows = data.labelled
        labels, (is_dropped, is_decided, is_answered, is_bulk) = rows.labels.copy(), np.zeros((4, len(rows)), bool)
        positions = positions_in(data, [decision.position for decision in history.decisions])
        made = [one for one, position in zip(history.decisions, positions, strict=True) if position >= 0]
        positions, actions = positions[positions >= 0], np.array([one.action for one in made], str)
        new_labels = [one.label for one in made if one.action == "relabel"]
        labels[positions[actions == "relabel"]] = rows.target_type.encode(new_labels)
        is_decided[positions], is_dropped[positions] = True, actions == "drop"
        is_bulk[positions] = [one.bulk for one in made]
        is_answered = is_decided & ~is_dropped & ~is_bulk
        is_confirmed = is_bulk & ~is_dropped & (labels == rows.labels)
        skipped = positions_in(data, history.skipped)
        return cls(labels, ~is_dropped, is_decided, is_answered, is_confirmed, skipped[skipped >= 0])

    def can_train(self, data: Dataset) -> bool:
        return data.target_type.can_fit(self.labels[data.train_positions][self.is_kept[data.train_positions]])


def history_of(context: StudyContext) -> History:
    return History(context.definition.decisions, context.definition.skipped)


def decisions_for(
    data: Dataset, positions: Sequence[int], action: Action, new: Sequence[Any] | None = None, *, bulk: bool = False
) -> list[Decision]:
    """To relabel a row as what it is keeps it."""
    origins = data.labelled.origins[positions].tolist()
    if new is None:
        return [Decision(origin, action, bulk=bulk) for origin in origins]
    labels = data.target_type.encode(list(new))
    cells, is_unchanged = data.target_type.as_cells(labels), labels == data.labelled.labels[positions]
    return [
        Decision(origin, "keep", bulk=bulk) if unchanged else Decision(origin, action, cell, bulk=bulk)
        for origin, cell, unchanged in zip(origins, cells, is_unchanged, strict=True)
    ]


def answered(context: StudyContext, labels: object, drop: Ids) -> History:
    """The study's review after these answers by row id."""
    data = context.raw_rows
    if isinstance(labels, str | os.PathLike):
        labels = label_sources.read_answers(data, labels)
    checked, new_labels, dropped = labelled_and_dropped(data, labels, drop, "The answers")
    batch = decisions_for(data, checked.tolist(), "relabel", new_labels)
    return extended(context, history_of(context), batch + decisions_for(data, dropped.tolist(), "drop"))


def extended(context: StudyContext, history: History, batch: Sequence[Decision]) -> History:
    """The history after one more step. Where too little is left to train on already, it may be on the way back."""
    if context.definition.verified == "all" and any(one.action == "relabel" for one in batch):
        raise OptionError("All labels are verified as recorded facts, so a row can only be kept or dropped.")
    data, positions = context.raw_rows, {decision.position for decision in batch}
    earlier = [decision for decision in history.decisions if decision.position not in positions]
    after = History(
        (*earlier, *(decision for decision in batch if decision.action != "reopen")),
        tuple(position for position in history.skipped if position not in positions),
    )
    if not Answers.of(data, after).can_train(data) and Answers.of(data, history).can_train(data):
        raise OptionError("That would leave too few rows or classes to train on, so it is not saved.")
    return after


def random_order(answers: Answers, is_known: Array, seed: int) -> tuple[Array, Array]:
    """The random sample that has been answered, and the rows that would continue it.

    A row that was relabelled in bulk is still asked about: nobody has seen it, and the sample would lack its kind.
    """
    order = np.random.default_rng([seed, 26]).permutation(len(is_known))
    is_open = ~is_known & answers.is_kept
    is_open[answers.skipped] = False
    waiting = np.flatnonzero(is_open[order])
    done = order[: waiting[0]] if len(waiting) else order
    return done[answers.is_answered[done]], order[waiting]


def queue(chances: Array, wrong: Array, answers: Answers, random_rows: Array, order: Order) -> Array:
    """The rows to ask about, in order. `random_rows` are all that are still open, and skipped rows come last."""
    if order not in get_args(Order):
        raise OptionError(f"There is no order {order!r}; {choices(order, get_args(Order))}")
    rows = random_rows
    if order != "random":
        undecided = random_rows[~answers.is_decided[random_rows]]
        doubt = wrong if order == "likeliest" else 1 - chances.max(axis=1)
        rows = undecided[np.argsort(-doubt[undecided], kind="stable")]
    if order == "informative":
        # Each row has a turn in both lists, and takes the earlier. Every few turns belong to the random list.
        turns, start = np.full(len(wrong), np.inf), answers.is_answered.sum() % _RANDOM_EVERY
        turns[random_rows] = _RANDOM_EVERY * np.arange(1, len(random_rows) + 1) - 1
        places = start + np.arange(len(rows))
        turns[rows] = np.minimum(turns[rows], places + places // (_RANDOM_EVERY - 1))
        rows = random_rows[np.argsort(turns[random_rows], kind="stable")]
    return np.concatenate([rows, answers.skipped])
