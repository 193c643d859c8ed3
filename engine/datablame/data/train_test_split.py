"""Dividing the labelled rows into those that a model trains on and the targets that it is judged on."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datablame.data import splits, train_test_overlap
from datablame.data.column_roles import Roles
from datablame.data.rows import Positions, Rows

MIN_ROWS = 3


@dataclass(frozen=True)
class SplitPolicy:
    """What a study asks of the division."""

    seed: int = 0
    holds_out: bool = False
    """Whether to hold out a share of the rows as targets, if nothing else provides any."""
    drops_test_copies: bool = False
    """Whether to leave copies of test rows out of training. Only a model that is fitted here allows that."""
    held_out: tuple[int, ...] = ()
    """Positions in the training input of rows that an earlier study held out."""


@dataclass(frozen=True, eq=False)
class Division:
    train: Rows
    targets: Rows
    held_out: Positions
    """Among the given rows."""
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    leaked: NDArray[np.bool_] | None = None
    """A mask of the targets that are also among the training rows."""


def divide(
    given: Rows, test: Rows | None, roles: Roles, policy: SplitPolicy, unused_columns: frozenset[Any]
) -> Division:
    held, notices = _held_out(given, test, roles, policy)
    train = given.take(np.flatnonzero(~held)) if held.any() else given
    held_out = np.flatnonzero(held)
    if test is None and not held.any():
        return Division(given, given, held_out)
    targets = given.take(held_out) if test is None else test
    division = Division(train, targets, held_out, notices)
    copies = train_test_overlap.find(train, targets, unused_columns)
    return division if copies is None else _with_overlap(division, copies, policy)


def _with_overlap(division: Division, copies: train_test_overlap.Overlap, policy: SplitPolicy) -> Division:
    """The division without the copies of test rows, where that is possible, and with what to say about them."""
    fact = f"The training data also holds {copies.in_test.sum():,} of the {len(division.targets):,} test rows"
    if copies.is_chance:
        notice = f"{fact}, which is about as often as training rows repeat each other."
        return replace(division, notices=[*division.notices, notice])

    rest = division.train.take(np.flatnonzero(~copies.in_train))
    can_train_on_rest = len(rest) >= MIN_ROWS and np.isin(division.train.strata, rest.strata).all()
    if policy.drops_test_copies and can_train_on_rest:
        return replace(division, train=rest, warnings=[f"{fact}, so the model was fitted without those copies."])
    remedy = "give test rows that are not training rows"
    if can_train_on_rest and not policy.holds_out:
        remedy = "set refit=True to fit the model without them"
    warning = f"{fact}, so the metrics flatter a model that was fitted on them; {remedy}."
    return replace(division, warnings=[warning], leaked=copies.in_test)


def _held_out(given: Rows, test: Rows | None, roles: Roles, policy: SplitPolicy) -> tuple[NDArray[np.bool_], list[str]]:
    """A mask of the given rows that are not trained on, and what to tell the user about it."""
    if roles.split is not None:
        return splits.marked_as_test(given.table[roles.split]), []
    if policy.held_out:
        assert given.origins is not None
        notice = "The targets are the rows that were held out before the corrections, with the labels that they had."
        return np.isin(given.origins, policy.held_out), [notice]
    if policy.holds_out and test is None:
        held = splits.hold_out(given, policy.seed)
        if held.any() and (~held).sum() >= MIN_ROWS:
            which = "the latest" if roles.time is not None else "a seeded draw of"
            return held, [f"Held out {which} {held.sum():,} rows as targets."]
    return np.zeros(len(given), bool), []
