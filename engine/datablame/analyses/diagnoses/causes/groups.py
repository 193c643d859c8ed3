"""What does a group of rows do, and which source is hurting us?"""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from datablame import wording
from datablame.analyses.changes import intervals, judge, linear_estimate, refits
from datablame.analyses.changes.change import Drop
from datablame.analyses.changes.gain import least_gain
from datablame.analyses.diagnoses.causes import causes
from datablame.analyses.diagnoses.labels import label_issues
from datablame.analyses.influence.smooth_forms import can_differentiate
from datablame.context import measures
from datablame.context.measures import Measure
from datablame.context.row_ids import By, Ids, named_column, named_columns, positions_of
from datablame.context.study_context import StudyContext
from datablame.data.column_groups import combined_groups, groups_of
from datablame.data.column_roles import find_column
from datablame.data.rows import Dataset
from datablame.errors import ModelError, OptionError
from datablame.metrics.protocol import sign
from datablame.metrics.slices import Sliced
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array
from datablame.progress import in_stages
from datablame.remarks import Remark
from datablame.wording import Scale

_MOST_REFITTED = 30
"""Of more groups than this, only the largest effects get a Newton step and a refit."""
_NEARLY_ALL = 0.9
"""Without this share of a class, a model hardly learns that class."""
_BY_CHANCE = 0.01
"""How often any group at all may stand out among sound ones."""
_LEAST_FLAGGED = 0.02
"""A group with a smaller share of flagged labels is sound, however few the others have."""
_EFFECTS = ["newton", "retrained", "low", "high"]


@dataclass(frozen=True, eq=False)
class Groups:
    table: pd.DataFrame
    """By group, the most harmful first: its `rows`, and how much worse the metric gets without it.

    That is `additive`, `newton`, and `retrained` between `low` and `high`. `flagged` is its share of flagged labels.
    """
    scale: Scale
    value: float
    """The metric with every row kept."""
    loss: float
    stand_out: list[Hashable]
    """The groups that have far more flagged labels than the others."""
    whole_classes: dict[Hashable, Hashable]
    """The class of each group that holds nearly all of one. It comes last, since dropping it changes the task."""
    summary: str
    has_finding: bool
    remarks: tuple[Remark, ...]

    @property
    def effects(self) -> pd.Series:
        return _best_effects(self.table)


def group_influence(
    context: StudyContext,
    rows: Ids = None,
    *,
    by: By = None,
    targets: Ids = None,
    against: Ids = None,
    measure: Measure = None,
    retrain: bool = True,
    audit: bool = True,
) -> Groups:
    """With `against`, the metric is its gap between those and the `targets`, and it gets worse by widening."""
    data = context.model_inputs
    codes, names = _groups(context, rows, by)
    is_untrusted = targets is None and context.targets_share_faults
    metric, judged = _metrics(context, targets, against, measure)
    context.ranked_targets.record(metric.all_positions)
    retrain = retrain and context.model.has(REFIT)

    def totals(values: Array) -> Array:
        return np.bincount(codes[codes >= 0], values[codes >= 0], len(names))

    sizes, additive = totals(np.ones(len(codes))), totals(_row_scores(context, metric))
    table = pd.DataFrame({"rows": sizes.astype(int), "additive": additive, **dict.fromkeys(_EFFECTS, np.nan)}, names)
    is_flagged = np.full(len(codes), np.nan)
    if audit or is_untrusted:
        is_flagged = label_issues.issues(context).flagged.astype(float)[data.train_positions]
    table["flagged"] = totals(is_flagged) / sizes
    stands_out = _stands_out(totals(is_flagged), sizes, is_flagged)

    largest = np.lexsort((-np.abs(additive), ~stands_out))[:_MOST_REFITTED].tolist()
    effects = in_stages(
        lambda code: _effect_of_dropping(context, codes == code, metric, retrain=retrain),
        largest,
        "Dropping each group",
    )
    table.iloc[largest, table.columns.get_indexer(pd.Index(_EFFECTS))] = list(effects)

    notes = []
    if judged is not None and data.has_test:
        notes.append(f"Measured on {len(metric.all_positions):,} of the test rows, so that the others can judge a fix.")
    if table["retrained" if retrain else "newton"].iloc[largest].hasnans:
        notes.append("A group has no refit where too few rows or classes would be left without it.")
    if len(names) > _MOST_REFITTED:
        notes.append(f"Only the {_MOST_REFITTED} largest effects get a Newton step and a refit.")
    if metric.name != "loss" and not can_differentiate(context, metric):
        table["additive"] = np.nan
        notes.append(f"The {metric.title} has no derivative, so there are no scores to add up.")
    remarks = [*context.linear_proxy.notes("The two estimates are"), *measures.notes(context, metric)]
    remarks += [Remark.note("method", note) for note in notes]
    if is_untrusted:
        remarks.append(Remark.warning("judge", causes.SHARED_FAULTS, " A group with many flagged labels comes first."))
    if retrain:
        remarks += refits.reproduction_warnings(context)

    whole_classes = _whole_classes(context.raw_rows, codes)
    lead = np.where(stands_out & is_untrusted, -table["flagged"], 0)
    order = np.lexsort((_best_effects(table).to_numpy(), lead, np.isin(np.arange(len(names)), list(whole_classes))))
    table, first = table.iloc[order], order[0]
    subject = "rows" if by is None else f"rows with {names.name or list(names.names)} = {names[first]}"
    subject = f"{sizes[first]:,.0f} {subject}"
    if is_untrusted and stands_out[first] and len(table) > 1:
        has_finding, summary = True, _finding_of_the_audit(table, subject)
    elif first in whole_classes:
        has_finding, summary = False, f"Each {_kind(table)} holds a whole class, so dropping one would change the task."
    else:
        has_finding, summary = _finding(context, table, subject, Drop.in_training(data, codes == first), metric, judged)
    return Groups(
        table=table,
        scale=measures.scale_of(context, metric),
        value=measures.value(context, metric),
        loss=measures.value(context, replace(metric, metric=measures.find_metric(context, "loss"))),
        stand_out=names[order[stands_out[order]]].tolist(),
        whole_classes={names[code]: name for code, name in whole_classes.items()},
        summary=summary,
        has_finding=has_finding,
        remarks=tuple(remarks),
    )


def _best_effects(table: pd.DataFrame) -> pd.Series:
    """For each group, the most exact of the figures that it has."""
    return table["retrained"].fillna(table["newton"]).fillna(table["additive"])


def _kind(table: pd.DataFrame) -> str:
    return "group" if table.index.name is None else f"value of {table.index.name}"


def _finding_of_the_audit(table: pd.DataFrame, subject: str) -> str:
    usual = np.average(table["flagged"].iloc[1:], weights=table["rows"].iloc[1:])
    share = table["flagged"].iloc[0]
    shares = f"{wording.share(share)} of their labels are flagged, against {wording.share(usual)} of the others"
    return f"The {subject} stand out: {shares}."


def _finding(
    context: StudyContext, table: pd.DataFrame, subject: str, drop: Drop, metric: Sliced, judged: Sliced | None
) -> tuple[bool, str]:
    """Whether the first group hurts. Among many groups one always seems to, so the judge has the last word."""
    scale = measures.scale_of(context, metric)
    value, harm = measures.value(context, metric), -_best_effects(table).iloc[0]
    hurts = "hurts the model" if metric.against is None else "widens the gap"
    if not harm > least_gain(scale, value) or table[["newton", "retrained"]].iloc[0].isna().all():
        return False, f"No {_kind(table)} {hurts}: dropping one would not improve the {scale.title} by even 1%."
    if judged is None:
        movement = scale.movement(value, max(value - harm, 0) if scale.is_loss else value + sign(metric) * harm)
        return True, f"The {subject} hurt most: without them, the {scale.title} there {movement}. Others may pay."
    if np.isnan(table["retrained"].iloc[0]):
        size = f", by about {wording.share(min(harm / value, 1))} of the loss" if scale.is_loss else ""
        return True, f"The {subject} may hurt{size}. No fair test has confirmed that yet."
    gain = judge.judge(context, drop, judged)
    if gain.is_real or gain.verdict == "optimistic":
        verb = "seem to hurt" if gain.optimistic else "hurt"
        return True, f"The {subject} {verb} most: without them, the {gain.movement}."
    return False, f"No {_kind(table)} clearly {hurts}. Without the likeliest, the {subject}: {gain.outcome}."


def group_names(context: StudyContext, by: Hashable) -> pd.Series:
    """Each training row's group by one column. A feature's whole numbers are a quantity, and others may be codes."""
    train = context.raw_rows.train
    column = named_column(by, train, "training rows")
    is_feature = find_column(column.name, getattr(context.used_features(train), "columns", ())) is not None
    return groups_of(column, is_quantity=is_feature and column.name not in context.definition.roles.categories)


def _groups(context: StudyContext, rows: Ids, by: By) -> tuple[Array, pd.Index]:
    """Each training row's group as a number, or -1; and the groups' names."""
    train = context.raw_rows.train
    if (rows is None) == (by is None) or (isinstance(by, list) and not by):
        raise OptionError("Give either the rows of one group, or by= a column whose values are the groups.")
    if rows is not None:
        codes = np.full(len(train), -1)
        codes[positions_of(rows, train, "training rows")] = 0
        return codes, pd.Index(["rows"])
    return combined_groups([group_names(context, column.name) for column in named_columns(by, train, "training rows")])


def _metrics(context: StudyContext, targets: Ids, against: Ids, measure: Measure) -> tuple[Sliced, Sliced | None]:
    """What the groups are measured by, on the selection targets, and what the judge then goes by.

    Targets that are named without a gap are all measured on, by default by their loss, and none is left to judge.
    """
    whole = measures.sliced_metric(
        context, measure if targets is None else measure or "loss", targets=targets, against=against
    )
    ids, positions = context.raw_rows.targets.ids, context.selection_targets
    if whole.against is not None:
        first, second = (np.intersect1d(side, positions) for side in (whole.positions, whole.against))
        half = Sliced(whole.metric, first, second)
        return half if measures.has_value(context, half) else whole, whole
    if targets is not None:
        return whole, None
    trusted = causes.trusted_targets(context, positions)
    return measures.sliced_metric(context, measure, targets=ids[trusted if len(trusted) else positions]), whole


def _row_scores(context: StudyContext, metric: Sliced) -> Array:
    """Positive for a row that helps, which for a gap is one that narrows it."""
    if metric.against is None:
        return linear_estimate.row_scores(context, metric)
    first, second = (_row_scores(context, Sliced(metric.metric, side)) for side in (metric.positions, metric.against))
    return np.asarray((second - first) * np.sign(sign(metric) * measures.value(context, metric)))


def _stands_out(flagged: Array, sizes: Array, is_flagged: Array) -> Array:
    """Whether each group has many flagged labels: over twice the others' share, beyond chance."""
    count, total = np.sum(is_flagged), len(is_flagged)
    if np.isnan(count):
        return np.zeros(len(sizes), bool)
    chances = stats.hypergeom.sf(flagged - 1, total, count, sizes)
    is_over_twice = flagged * (total - sizes) > 2 * (count - flagged) * sizes
    return np.asarray((chances < _BY_CHANCE / len(sizes)) & is_over_twice & (flagged >= _LEAST_FLAGGED * sizes))


def _whole_classes(data: Dataset, codes: Array) -> dict[int, Hashable]:
    """By the number of each group that holds nearly all the training rows of a class, that class."""
    if not len(data.classes):
        return {}
    shares = pd.Series(codes).groupby(data.train.labels).value_counts(normalize=True)
    names = data.classes.tolist()
    return {code: names[label] for label, code in shares.index[shares >= _NEARLY_ALL] if code >= 0}


def _effect_of_dropping(context: StudyContext, dropped: Array, metric: Sliced, *, retrain: bool) -> list[float]:
    """How much worse the metric gets: by a Newton step, and by a refit with its interval."""
    data = context.model_inputs
    change = Drop.in_training(data, dropped)
    try:
        change.corrections(data).training_rows(data)
        value, rise = measures.value(context, metric), linear_estimate.metric_change(context, change, metric)
        estimated = -sign(metric) * rise if metric.against is None else abs(value + rise) - abs(value)
        if not retrain:
            return [estimated, np.nan, np.nan, np.nan]
        before, after = refits.refitted(context), refits.refitted(context, change)
        outcome = intervals.compare(metric, data.targets, before, after)
    except (OptionError, ModelError):  # Too few rows or classes are left.
        return [np.nan] * len(_EFFECTS)
    return [estimated, -outcome.gain, -outcome.high, -outcome.low]
