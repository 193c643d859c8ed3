"""Splitting the labelled rows into training rows and the targets that a model is evaluated on."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datablame.data import splits
from datablame.data.column_roles import Roles
from datablame.data.rows import Positions, Rows
from datablame.data.train_test_overlap import Overlap, find_overlap

MIN_ROWS = 3


@dataclass(frozen=True)
class SplitPolicy:
    """What a study asks of the split."""

    seed: int = 0
    holds_out: bool = False
    """Whether to hold out a share of the rows as targets, if nothing else provides any."""
    drops_test_copies: bool = False
    """Whether to leave copies of test rows out of training. Only a model that is fitted here allows that."""
    can_refit: bool = True
    """Whether `refit=True` is advice that the user could take."""
    held_out: tuple[int, ...] = ()
    """Positions in the training input of rows that an earlier study held out."""


@dataclass(frozen=True, eq=False)
class Split:
    train: Rows
    targets: Rows
    held_out: Positions
    """Positions among the labelled rows of those that are not trained on."""
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    leaked: NDArray[np.bool_] | None = None
    """A mask of the targets that are also among the training rows."""
    copies: Positions = field(default_factory=lambda: np.empty((0, 2), np.intp))


def split_rows(
    labelled: Rows, test: Rows | None, *, roles: Roles, policy: SplitPolicy, unused_columns: frozenset[Any]
) -> Split:
    """The targets are the test rows, or else the held-out rows, or else the training rows themselves."""
    is_held_out, notices = _held_out_mask(labelled, has_test=test is not None, roles=roles, policy=policy)
    held_out = np.flatnonzero(is_held_out)
    if test is None and not is_held_out.any():
        return Split(train=labelled, targets=labelled, held_out=held_out)
    train = labelled.take(np.flatnonzero(~is_held_out)) if is_held_out.any() else labelled
    targets = labelled.take(held_out) if test is None else test
    split = Split(train=train, targets=targets, held_out=held_out, notices=notices)
    overlap = find_overlap(train, targets, unused_columns)
    if overlap is not None and not overlap.is_chance:
        in_train, in_test = overlap.pairs.T
        split = replace(split, copies=np.column_stack([np.flatnonzero(~is_held_out)[in_train], in_test]))
    return split if overlap is None else _handle_overlap(split, overlap, policy)


def _handle_overlap(split: Split, overlap: Overlap, policy: SplitPolicy) -> Split:
    """The split without the copies of test rows, where that is possible, and with a notice or warning about them."""
    fact = f"The training data also holds {overlap.in_test.sum():,} of the {len(split.targets):,} test rows"
    if overlap.is_chance:
        notice = f"{fact}, which is about as often as training rows repeat each other."
        return replace(split, notices=[*split.notices, notice])

    rest = split.train.take(np.flatnonzero(~overlap.in_train))
    can_train_on_rest = len(rest) >= MIN_ROWS and np.isin(split.train.strata, rest.strata).all()
    if policy.drops_test_copies and can_train_on_rest:
        return replace(split, train=rest, warnings=[f"{fact}, so the model was fitted without those copies."])
    remedy = "give test rows that are not training rows"
    if can_train_on_rest and policy.can_refit and not policy.holds_out and split.train.probabilities is None:
        remedy = "set refit=True to fit the model without them"
    warning = f"{fact}, so the metrics flatter a model that was fitted on them; {remedy}."
    return replace(split, warnings=[warning], leaked=overlap.in_test)


def _held_out_mask(
    labelled: Rows, *, has_test: bool, roles: Roles, policy: SplitPolicy
) -> tuple[NDArray[np.bool_], list[str]]:
    """A mask of the labelled rows that are not trained on, and notices."""
    if roles.split is not None:
        return splits.marked_as_test(labelled.table[roles.split]), []
    if policy.held_out:
        assert labelled.origins is not None
        notice = "The targets are the rows that were held out before the corrections."
        return np.isin(labelled.origins, policy.held_out), [notice]
    if policy.holds_out and not has_test:
        is_held_out = splits.hold_out(labelled, policy.seed)
        if is_held_out.any() and (~is_held_out).sum() >= MIN_ROWS:
            which = "the latest" if roles.time is not None else "a seeded draw of"
            return is_held_out, [f"Held out {which} {is_held_out.sum():,} rows as targets."]
    return np.zeros(len(labelled), bool), []
