"""The one judge. It retrains with a change and gives the verdict that every page, report and command then shows.

- Each target judges a change that was chosen without it. Where there is no such target, the gain is optimistic.
- A target does not judge if the model was trained on a copy of it, or if the change corrects its own label.
- A clear gain from dropping or relabelling rows must beat the same change to random rows with the same labels, since
  any such change also shifts the balance of the labels.
- Removing a leak lowers the score, and the rest of the change is measured from there. No score is honest while a
  column still gives the label away.
"""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from datablame.analyses.changes import gain as gains
from datablame.analyses.changes import refits, verdict
from datablame.analyses.changes.change import NO_CHANGE, Change, Corrections, Drop, DropColumns
from datablame.analyses.changes.gain import Gain
from datablame.analyses.changes.refits import Runs
from datablame.context import measures
from datablame.context.study_context import StudyContext
from datablame.data import column_warnings, splits
from datablame.data.rows import Dataset
from datablame.errors import DataError, ModelError, OptionError, UnavailableError, listing
from datablame.metrics.slices import Sliced, only
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array
from datablame.remarks import Remark
from datablame.store.digest import digest

LEAST_ROWS = 5
"""Fewer judges give an interval that says nothing."""
_LEARNED_TRIES = 9
"""In a change that was learned from the other folds, each target moves the gain twice, as a teacher and as a judge,
which can double its variance. This many tries widen an interval by that √2."""
_FOLDS = 4
"""Each fold costs a refit, and with four a change is still chosen on three quarters of the targets."""
_LATEST = "latest verdict"


@dataclass(frozen=True, eq=False)
class Fold:
    """Some targets, and the change as it was chosen without them."""

    change: Change
    judges: Array
    """Positions among the targets."""
    before: Change = NO_CHANGE
    """What the change is measured from, where that too was chosen without them."""
    is_learned: bool = False
    """Whether the change was fitted to the other targets' labels."""
    doubted: Sequence[int] = ()
    """Positions of the targets that may share the fault. They do not judge, and the verdict says so."""


def parts(context: StudyContext) -> list[Array]:
    """Positions of the targets in each fold, for whatever learns from their labels. Each lies in one of the halves."""
    numbers = splits.folds(context.raw_rows.targets, _FOLDS, context.seed)
    return [np.flatnonzero(numbers == number) for number in np.unique(numbers)]


def judge(context: StudyContext, change: Change, metric: Sliced, *, seen: Array | None = None) -> Gain:
    """Judge a change that the user brings. `seen` masks the targets that chose it, by default the ranked ones.

    The selection targets never judge. A change that a diagnosis has proposed keeps the verdict that it got there.
    """
    if seen is None and (entry := context.cache.get(_key(context, change, metric))) is not None:
        return gains.from_json(entry["gain"])
    return cross_fitted(context, [Fold(change, unseen(context, seen))], metric)


def unseen(context: StudyContext, seen: Array | None = None) -> Array:
    """Positions of the targets that can have had no part in what a user chose."""
    is_used = (context.seen_targets() if seen is None else seen).copy()
    is_used[context.selection_targets] = True
    return np.flatnonzero(~_with_groups(context, is_used))


def propose(
    context: StudyContext,
    change: Change,
    metric: Sliced,
    *,
    folds: Sequence[Fold] | None = None,
    tries: int = 1,
    has_control: bool = True,
) -> Gain:
    """Judge a change that a diagnosis chose, and keep the verdict for whoever asks about that change again.

    Without `folds`, no target's label had a part in choosing it, so all of them judge.
    """
    everyone = np.arange(len(context.raw_rows.targets) if context.raw_rows.has_test else 0)
    gain = cross_fitted(context, folds or [Fold(change, everyone)], metric, tries=tries, has_control=has_control)
    context.cache.put(_key(context, change, metric), {"gain": gains.to_json(gain)})
    context.cache.put(_LATEST, {"digest": digest(_key(context, change, metric))})
    return gain


def tried(context: StudyContext, change: Change, metric: Sliced, **options: Any) -> Gain | None:
    """As `propose`, or None if the model cannot be fitted with this change or nothing is left to judge it by."""
    if context.model.has(REFIT) and context.raw_rows.has_test:
        with suppress(DataError, ModelError, OptionError, UnavailableError):
            gain = propose(context, change, metric, **options)
            return gain if gain.rows else None
    return None


def state(context: StudyContext) -> object:
    """What a verdict depends on that changes as a study is used."""
    return np.delete(context.seen_targets(), context.selection_targets), context.cache.get(_LATEST)


def cross_fitted(
    context: StudyContext,
    folds: Sequence[Fold],
    metric: Sliced,
    *,
    tries: int = 1,
    before: Change | None = None,
    has_control: bool = True,
) -> Gain:
    """The gain from the data as `before` leaves it to the data as each fold's change does.

    With no `before`, it is from the data as it is, less any leak that the change removes. The interval is widened to
    hold for all of `tries` changes together, if this is the best of that many.
    """
    data, corrections = context.model_inputs, folds[0].change.corrections(context.model_inputs)
    leak = _leak_in(context, corrections) if before is None else None
    is_only_leak = leak is not None and only_mends_a_leak(context, folds[0].change)
    before = before or (NO_CHANGE if leak is None or is_only_leak else leak)
    old = runs_of(context, [Fold(before + fold.before, fold.judges) for fold in folds])
    new = runs_of(context, folds)
    if folds[0].is_learned:
        new = replace(new, versions=[refits.refitted(context, fold.change, seeds=1).first for fold in folds])
        tries = max(tries, _LEARNED_TRIES)

    is_corrected, is_vouched = _corrected_targets(context, folds, old)
    is_sound = ~is_corrected & ~_with_groups(context, _leaked_after(data, corrections))
    is_doubted = np.isin(np.arange(len(is_sound)), [target for fold in folds for target in fold.doubted])
    is_sound &= ~is_doubted
    judges = np.flatnonzero(is_sound) if is_only_leak else np.concatenate([fold.judges for fold in folds])
    optimistic = not is_only_leak and not is_vouched[judges].all()
    judges = np.unique(judges[is_sound[judges]])
    if not _can_judge(context, metric, judges, old):
        judges, optimistic = np.flatnonzero(~is_corrected), True
    remarks = list(new.remarks)
    if not _can_judge(context, metric, judges, old, least=LEAST_ROWS if is_corrected.any() else 1):
        nan, scale = np.nan, measures.scale_of(context, metric)
        return Gain(metric.title, nan, nan, nan, nan, 0, True, "too few rows to tell", scale, remarks=tuple(remarks))

    gain = verdict.measured(context, metric, judges, old, new, level=1 - 0.05 / tries, optimistic=optimistic)
    left_out = np.setdiff1d(np.flatnonzero(is_corrected | is_doubted), judges)
    gain = replace(gain, doubted=len(np.intersect1d(left_out, metric.all_positions)))
    leaking = leaking_columns(context) if leak is not None or corrections.dropped_columns else []
    if left := [name for name in leaking if name not in corrections.dropped_columns]:
        remarks.append(Remark.warning("leak", f"Neither score is honest: the label still leaks from {listing(left)}."))
    elif is_only_leak and not optimistic:
        return replace(gain, verdict="honest", remarks=tuple(remarks))
    elif leak is not None and not is_only_leak:
        remarks.append(_flattery(context, metric, old))
    gain = replace(gain, remarks=(*gain.remarks, *remarks))
    if has_control and gain.verdict in ("better", "mixed"):
        return _controlled(context, gain, [replace(folds[0], judges=judges), *folds[1:]], metric, before=before)
    return gain


def _key(context: StudyContext, change: Change, metric: Sliced) -> object:
    corrections = change.corrections(context.model_inputs).in_training(context.model_inputs)
    return "verdict", corrections, measures.cache_key(context, metric)


def runs_of(context: StudyContext, folds: Sequence[Fold], seeds: int = refits.SEEDS) -> Runs:
    """For each target, the prediction of the model with its own fold's change."""
    runs = refits.refitted(context, folds[0].change, seeds)
    for fold in folds[1:]:
        runs = runs.with_rows_of(refits.refitted(context, fold.change, seeds), fold.judges)
    return runs


# Who judges.


def _with_groups(context: StudyContext, is_used: Array) -> Array:
    """The same mask of the targets, widened to their whole groups."""
    groups = splits.units(context.raw_rows.targets)
    return np.isin(groups, groups[is_used])


def _can_judge(context: StudyContext, metric: Sliced, judges: Array, runs: Runs, least: int = LEAST_ROWS) -> bool:
    enough = len(np.intersect1d(judges, metric.all_positions)) >= least
    return enough and metric.applies_to(only(context.model_inputs.targets, judges), runs.first)


def _corrected_targets(context: StudyContext, folds: Sequence[Fold], old: Runs) -> tuple[Array, Array]:
    """Masks of the held-out targets whose own label is in doubt, and of those whose treatment vouches for nothing.

    A dropped target that the model fits well stays, or dropping a whole sound group would seem harmless. Leaving out
    the targets that a model disputes favours that model, unless a person has checked them one by one.
    """
    data = context.model_inputs
    is_corrected = np.zeros(len(data.targets), bool)
    if context.definition.test is not None:
        return is_corrected, ~is_corrected
    positions = pd.Index(data.labelled.origins).get_indexer(data.targets.origins)
    for fold in folds:
        corrections = fold.change.corrections(data)
        is_corrected |= corrections.labels[positions] != data.targets.labels
        is_corrected |= ~corrections.kept[positions] & (old.first.losses > old.first.losses.mean())
    checked = [one.position for one in context.definition.decisions if not one.bulk]
    return is_corrected, ~is_corrected | pd.Index(data.targets.origins).isin(checked)


# Leaks.


def leaking_sets(context: StudyContext) -> list[list[Hashable]]:
    """The sets of columns that give the label away."""
    find = partial(column_warnings.leaking_sets, context.raw_rows, context.unused_columns)
    return context.kept("leaking columns", (), find)


def leaking_columns(context: StudyContext) -> list[Hashable]:
    """The features that give the label almost exactly, alone or together."""
    return [name for names in leaking_sets(context) for name in names]


def only_mends_a_leak(context: StudyContext, change: Change) -> bool:
    data, whole = context.model_inputs, change.corrections(context.model_inputs)
    if (leak := _leak_in(context, whole)) is None:
        return False
    part = leak.corrections(data)
    return _same_columns(part, whole) and np.array_equal(part.touched(data), whole.touched(data))


def _leaked_after(data: Dataset, corrections: Corrections) -> Array:
    """A mask of the targets that still have a copy among the training rows."""
    rows, targets = data.copies.T
    return np.isin(np.arange(len(data.targets)), targets[corrections.kept[rows] & np.isin(rows, data.train_positions)])


def _leak_in(context: StudyContext, corrections: Corrections) -> Change | None:
    """The part of the corrections that removes a leak from training, if there is one. Leaking columns must all go."""
    data, copies = context.raw_rows, np.unique(context.raw_rows.copies[:, 0])
    rows = copies[~corrections.kept[copies]]
    leaking = leaking_columns(context) if corrections.dropped_columns else []
    columns = leaking if corrections.dropped_columns.issuperset(leaking) else []
    return Drop(rows) + DropColumns(columns) if columns or np.isin(rows, data.train_positions).any() else None


def _same_columns(first: Corrections, second: Corrections) -> bool:
    return (first.dropped_columns, first.missing) == (second.dropped_columns, second.missing)


def _flattery(context: StudyContext, metric: Sliced, honest: Runs) -> Remark:
    scale, targets = measures.scale_of(context, metric), context.model_inputs.targets
    old, new = scale.figures(*(metric.value(targets, runs.first) for runs in (refits.refitted(context), honest)))
    return Remark.warning(
        "leak",
        f"Without the leak, the honest {scale.title} is {new}, not {old}. The rest of the change is measured from "
        "there.",
    )


# The control.


def _controlled(context: StudyContext, gain: Gain, folds: Sequence[Fold], metric: Sliced, *, before: Change) -> Gain:
    """The first fold has all the judges. A change to columns has no random twin."""
    data = context.model_inputs
    if not _same_columns((before + folds[0].before).corrections(data), folds[0].change.corrections(data)):
        return gain
    twins = zip(*(verdict.random_twins(context, fold.change, before + fold.before) for fold in folds), strict=True)
    controls = (
        runs_of(context, [replace(fold, change=twin) for fold, twin in zip(folds, changes, strict=True)], seeds=1)
        for changes in twins
    )
    judges = only(data.targets, folds[0].judges)
    return verdict.against_controls(gain, metric, judges, runs_of(context, folds, seeds=1), controls)
