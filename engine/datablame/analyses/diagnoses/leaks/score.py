"""What the score itself suggests: it is too good to be true, it rests on a few columns, or a constant would match it.

None of these is a fault of the data. Whether a column is known at the time of a prediction, only the user can say.
"""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from datablame.analyses.changes import judge, refits
from datablame.analyses.changes.change import DropColumns
from datablame.analyses.changes.gain import Gain, least_gain
from datablame.analyses.columns import reliance
from datablame.analyses.diagnoses.finding import COLUMNS_PAGE, Bar, Finding, Proposal, figures
from datablame.context import measures
from datablame.context.study_context import StudyContext
from datablame.data.predictions import Predictions
from datablame.errors import ModelError, OptionError, UnavailableError, listing
from datablame.metrics import registry
from datablame.metrics.protocol import sign
from datablame.metrics.slices import Sliced
from datablame.models.capabilities import REFIT

_TOO_GOOD = 0.005
"""The model's loss over a constant's. The easiest of the well-known tables, the penguins, come to about 0.01."""
_LEAST_TARGETS = 100
"""On fewer, a perfect score is often luck."""
_LEAST_SKILL = 0.2
"""On a scale from a constant's 0 to a perfect 1. Half of less than this is within the noise."""
_TIMES_THE_ERROR = 10
"""A nearly perfect score rests on columns without which it is this many times as far from perfect."""
_COLUMNS_FOR_EACH, _MOST_COLUMNS = 5, 3
"""Columns are few if they are at most one in five, and three in all."""
_CLOSE = 0.75
"""Shuffles of 500 rows give a column's loss to about a quarter."""
_STAND_IN, _SAMPLE_ROWS = 0.9, 2000
"""The rank correlation from which one column can take another's place, and the rows that it is measured on."""


def question(context: StudyContext, metric: Sliced) -> Finding | None:
    data = context.model_inputs
    if not data.has_test or data.task == "generation" or context.model.loss_name != data.target_type.loss_name:
        return None
    targets, predictions = data.targets, context.predictions(data.targets)
    constant = data.target_type.baseline(data.train.labels, data.train.weights, targets.labels)
    scale, value = measures.scale_of(context, metric), metric.value(targets, predictions)
    baseline = metric.value(targets, constant) if metric.applies_to(targets, constant) else np.nan
    own, others = scale.figures(value, baseline)
    against = f"its test {scale.title} is {own}, against {others} for a constant"

    finding, losses = _of_reliance(context, metric, predictions), (predictions.losses, constant.losses)
    if finding is None and sign(metric) * (value - baseline) < least_gain(scale, baseline):
        summary, badge = f"The model does no better than a constant: {against}.", "no better than a constant"
        title = "The score"  # It is no sign of a leak.
    elif len(targets) >= _LEAST_TARGETS and targets.shares @ losses[0] < _TOO_GOOD * (targets.shares @ losses[1]):
        summary, badge, title = f"The model may be too good to be true: {against}.", "suspiciously good", ""
        if finding is None:
            summary += " Is every column known when you predict?"
    else:
        return finding
    if finding is not None:
        return replace(finding, summary=f"{finding.summary} {summary}")
    both = figures(scale, ("the model", value), ("a constant", baseline))
    return Finding(
        state="observation", summary=summary, title=title, badge=badge, bars=both, links=[COLUMNS_PAGE], is_notable=True
    )


def in_words(names: Sequence[Hashable]) -> str:
    return listing(names, 4) if not 1 < len(names) <= 4 else f"{listing(names[:-1])} and {listing(names[-1:])}"


def bars(gain: Gain, names: Sequence[Hashable]) -> tuple[Bar, Bar]:
    them = "it" if len(names) == 1 else "them"
    return figures(gain.scale, (f"{gain.scale.title} with {them}", gain.before), (f"without {them}", gain.after))


def _of_reliance(context: StudyContext, metric: Sliced, predictions: Predictions) -> Finding | None:
    """Shuffling proposes the columns, and a refit without them must lose much of the model's skill.

    That is over half of it or, for a nearly perfect model, enough to multiply its errors.
    Skill goes by the ROC AUC or R², whatever the user's metric, so that a shift in the share of a class hides nothing.
    """
    targets, features = context.model_inputs.targets, context.raw_rows.train.features
    if not isinstance(features, pd.DataFrame) or not context.model.has(REFIT):
        return None
    ranking = Sliced(registry.METRICS["auc" if len(context.raw_rows.classes) else "r2"], metric.positions)
    most = min((features.shape[1] - len(context.unused_columns)) // _COLUMNS_FOR_EACH, _MOST_COLUMNS)
    if not most or not ranking.applies_to(targets, predictions):
        return None
    value, floor = ranking.value(targets, predictions), 0.5 if ranking.name == "auc" else 0
    if value - floor < _LEAST_SKILL * (1 - floor):
        return None
    much = min((value - floor) / 2, max(_TIMES_THE_ERROR * (1 - value), _LEAST_SKILL * (1 - floor)))

    def without(names: list[Hashable]) -> float:
        is_media = any(name in context.raw_rows.media for name in names)
        if not 0 < len(names) <= most or is_media or losses.reindex(names).sum() < much:
            return value
        return ranking.value(targets, refits.refitted(context, DropColumns(names), seeds=1).first)

    with suppress(ModelError, OptionError, UnavailableError):
        losses = reliance.losses(context, ranking, rows=500, shuffles=40).nlargest(most)  # Only a giant matters.
        losses = losses[losses > losses.iloc[0] / 2]
        leading, used = losses.index.tolist(), features.drop(columns=list(context.unused_columns), errors="ignore")
        # Shuffling is too rough to choose between close rivals, so their refits do.
        alone = min(([name] for name in losses.index[losses > _CLOSE * losses.max()]), key=without, default=[])
        for names in (alone, leading, _with_stand_ins(leading, used)):
            if value - (rest := without(names)) > much:
                return _rests_on(context, metric, names, f"{ranking.title} falls from {value:.2f} to {rest:.2f}")
    return None


def _with_stand_ins(names: list[Hashable], features: pd.DataFrame) -> list[Hashable]:
    """Trees use only one of two columns that say the same, and the other once it is gone."""
    ranks = features.head(_SAMPLE_ROWS).select_dtypes("number").rank()
    ranks = ranks.loc[:, ranks.nunique() > 1]
    likeness = [ranks.corrwith(ranks[name]).abs() for name in names if name in ranks]
    return list(dict.fromkeys([*names, *(name for one in likeness for name in one.index[one > _STAND_IN])]))


def _rests_on(context: StudyContext, metric: Sliced, names: list[Hashable], fall: str) -> Finding:
    change, (them, are_they) = DropColumns(names), ("it", "is it") if len(names) == 1 else ("them", "are they")
    lead = f"The score rests on {in_words(names)}: {are_they} known when you predict?"
    gain = judge.tried(context, change, metric)
    return Finding(
        state="observation",
        summary=f"{lead} Without {them}, the test {fall}.",
        lead=lead,
        subject=in_words(names),
        badge="a question",
        is_notable=True,
        columns=names,
        bars=() if gain is None else bars(gain, names),
        links=[COLUMNS_PAGE],
        proposals=[Proposal(change, f"The score rests on {in_words(names)}.", gain, question=lead)],
    )
