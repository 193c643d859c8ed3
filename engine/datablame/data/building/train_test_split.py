"""Splitting the labelled rows into training rows and the targets that a model is evaluated on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datablame.data import splits
from datablame.data.column_roles import Roles
from datablame.data.copies import leaks
from datablame.data.media import Medium
from datablame.data.rows import Dataset, Positions, Rows, joined, without_columns
from datablame.remarks import Remark, Remedy

Entry = Mapping[str, NDArray[Any]]

MIN_ROWS = 3
"""Without any one of them, two are left to fit on."""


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
    left_out: tuple[int, ...] | Callable[[Any, Any, NDArray[Any]], NDArray[Any]] | None = None
    """As in `StudyDefinition`, or a rule that masks those rows from the features and the labels."""
    remember: Callable[[object, Callable[[], Entry]], Entry] = lambda key, compute: compute()
    """A cache, for the search for copies."""


def split(data: Dataset, test: Rows | None, *, roles: Roles, policy: SplitPolicy, unused: frozenset[Any]) -> Dataset:
    """The targets are the test rows, or else the held-out rows, or else the training rows themselves.

    `data` has all its labelled rows in both places, and `unused` are the features that the model drops.
    """
    labelled = data.labelled
    is_held_out, notices = _held_out_mask(labelled, has_test=test is not None, roles=roles, policy=policy)
    if test is None and not is_held_out.any():
        return data
    positions, held_out = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
    train = labelled.take(positions) if is_held_out.any() else labelled
    targets = labelled.take(held_out) if test is None else test
    kinds: Mapping[Any, Medium]
    if train.target_type.task == "generation":  # A prompt with another completion is another row.
        parts = [rows.features.assign(**{" completion": rows.labels}) for rows in (train, targets)]
        labels, kinds = np.zeros(len(train) + len(targets)), dict.fromkeys(parts[0], "text")
    else:
        parts = [without_columns(rows.features, unused) for rows in (train, targets)]
        labels, kinds = np.r_[train.labels, targets.labels], data.media
    search = _compact(joined(*parts), kinds), len(train), labels, kinds
    found = policy.remember(search, lambda: leaks.find(*search))
    in_train, in_test = found["copies"].T

    if policy.left_out is None:
        is_copy = np.isin(np.arange(len(train)), in_train)
    elif callable(policy.left_out):
        is_copy = policy.left_out(parts[0], parts[1], labels)
    else:
        is_copy = np.isin(train.origins, policy.left_out)
    can_train_on_rest = (~is_copy).sum() >= MIN_ROWS and np.isin(train.strata, train.strata[~is_copy]).all()
    if policy.drops_test_copies and can_train_on_rest and is_copy.any():
        train, in_test = train.take(np.flatnonzero(~is_copy)), in_test[~is_copy[in_train]]
    copies, repeats = (np.c_[positions[found[name][:, 0]], found[name][:, 1]] for name in ("copies", "repeats"))
    data = replace(data, train=train, targets=targets, holds_out=test is None, held_out=held_out)
    data = replace(data, copies=copies, repeats=repeats, notices=[*data.notices, *notices])
    can_refit = can_train_on_rest and policy.can_refit and not policy.holds_out and train.probabilities is None
    return _with_remarks(data, np.unique(in_test), int(found["alike"]), can_refit=bool(can_refit))


def _compact(features: Any, media: Mapping[Any, Medium]) -> Any:
    """With texts as categories, so that the cache's key and each step of the search read every cell as a small code."""
    if not isinstance(features, pd.DataFrame):
        return features
    texts = [name for name, dtype in features.dtypes.items() if isinstance(dtype, pd.StringDtype) and name not in media]
    return features.reset_index(drop=True).astype(dict.fromkeys(texts, "category"))


def _with_remarks(data: Dataset, leaked: Positions, alike: int, *, can_refit: bool) -> Dataset:
    """`leaked` are the targets that have a copy among the rows that are trained on, and `alike` have one by chance."""

    def fact(count: int) -> str:
        return f"The training data also holds {count:,} of the {len(data.targets):,} test rows"

    if len(leaked):
        remedy = [Remedy("refit", True), " to fit the model without them"]
        warning = Remark.warning(
            "leak",
            f"{fact(len(leaked))}, so the metrics flatter a model that was fitted on them; ",
            *(remedy if can_refit else ["give test rows that are not training rows"]),
            ".",
        )
        return replace(data, warnings=[warning], leaked=np.isin(np.arange(len(data.targets)), leaked))
    if len(data.copies):
        words = f"{fact(len(pd.unique(data.copies[:, 1])))}, so the model was fitted without those copies."
    elif alike:
        words = f"{fact(alike)}, which is about as often as training rows repeat each other."
    else:
        return data
    return replace(data, notices=[*data.notices, Remark.notice("leak", words)])


def _held_out_mask(
    labelled: Rows, *, has_test: bool, roles: Roles, policy: SplitPolicy
) -> tuple[NDArray[np.bool_], list[Remark]]:
    """A mask of the labelled rows that are not trained on, and notices."""
    if roles.split is not None:
        is_test = splits.marked_as_test(labelled.table[roles.split])
        if not (has_test and is_test.any()):
            return is_test, []
        notice = (
            f"The {is_test.sum():,} rows that {roles.split!r} marks for testing are neither trained on nor targets, "
            "since there is test data; leave out the test data to have them as targets."
        )
        return is_test, [Remark.notice("split", notice)]
    if policy.held_out:
        notice = "The targets are the rows that were held out before the corrections."
        return np.isin(labelled.origins, policy.held_out), [Remark.notice("split", notice)]
    if policy.holds_out and not has_test:
        is_held_out = splits.hold_out(labelled, policy.seed)
        if is_held_out.any() and (~is_held_out).sum() >= MIN_ROWS:
            which = "the latest" if roles.time is not None else "a seeded draw of"
            return is_held_out, [Remark.notice("split", f"Held out {which} {is_held_out.sum():,} rows as targets.")]
    return np.zeros(len(labelled), bool), []
