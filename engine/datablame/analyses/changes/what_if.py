"""What happens if these rows or columns go, or change?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from datablame.analyses.changes import judge, linear_estimate, refits
from datablame.analyses.changes.change import Change
from datablame.analyses.changes.gain import Gain
from datablame.context import measures
from datablame.context.measures import Measure
from datablame.context.row_ids import Ids, positions_of
from datablame.context.study_context import StudyContext
from datablame.data.rows import Rows
from datablame.errors import UnavailableError, listing
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array
from datablame.remarks import Remark, Remarked, Remedy

_MOSTLY = 0.8
_BY_CHANCE = 0.001
"""Dropped rows are mostly of one class from this share up, if a random draw would be so at most this often."""


@dataclass(frozen=True, eq=False)
class Outcome(Remarked):
    table: pd.DataFrame
    """By target id: the loss `before` and as `estimated`. After retraining, also `retrained` and the predictions."""
    gain: Gain | None
    """None without retraining."""
    remarks: tuple[Remark, ...]


def what_if(
    context: StudyContext,
    change: Change,
    *,
    retrain: bool = True,
    seen: Ids = None,
    measure: Measure = None,
    targets: Ids = None,
    against: Ids = None,
) -> Outcome:
    metric = measures.sliced_metric(context, measure, targets=targets, against=against)
    data = context.model_inputs
    is_seen = (
        None if seen is None else np.isin(np.arange(len(data.targets)), positions_of(seen, data.targets, "targets"))
    )
    corrections = change.corrections(data)
    corrections.training_rows(data)  # It refuses a change that leaves too little.
    estimated = linear_estimate.loss_changes(context, change)

    remarks = [*context.linear_proxy.notes("The estimate is"), *measures.notes(context, metric)]
    remarks += _one_class_warnings(data.train, dropped=~corrections.in_training(data).kept)
    if not retrain:
        table = _estimates(data.targets.ids, context.predictions(data.targets).losses, estimated)
        return Outcome(table, None, tuple(remarks))
    if (reason := context.model.why_not(REFIT)) is not None:
        raise UnavailableError(
            f"The model cannot be retrained, because {reason}; ", Remedy("retrain", False), " for the estimate."
        )
    before, after = refits.refitted(context).first, refits.refitted(context, change).first
    table = _estimates(data.targets.ids, before.losses, estimated).assign(
        retrained=after.losses,
        label=data.target_type.decode(data.targets.labels),
        predicted_before=data.target_type.decode(before.values),
        predicted_after=data.target_type.decode(after.values),
    )
    gain = judge.judge(context, change, metric, seen=is_seen)
    return Outcome(table, gain, (*remarks, *gain.notes, *refits.reproduction_warnings(context)))


def _one_class_warnings(train: Rows, dropped: Array) -> list[Remark]:
    """Dropping rows of one class shifts every prediction, which can lower a loss and mend nothing."""
    if not dropped.any() or not len(train.target_type.classes):
        return []
    counts = np.bincount(train.labels[dropped])
    label = counts.argmax()
    usual_share, share = np.mean(train.labels == label), counts[label] / dropped.sum()
    chance = stats.binom.sf(counts[label] - 1, dropped.sum(), usual_share)
    if share < _MOSTLY or chance > _BY_CHANCE:
        return []
    text = (
        f"This mostly removes one class: {counts[label]:,} of the {dropped.sum():,} dropped rows are "
        f"{listing([train.target_type.classes[label]])}, against {usual_share:.0%} of the training rows. That shifts "
        "every prediction away from it, so check a metric of the order, such as ROC AUC."
    )
    return [Remark.warning("label", text)]


def _estimates(ids: pd.Index, before: Array, changes: Array) -> pd.DataFrame:
    return pd.DataFrame({"before": before, "estimated": np.maximum(before + changes, 0)}, ids)
