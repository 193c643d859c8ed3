"""What happens if these rows go, or change?"""

import numpy as np
import pandas as pd
from scipy import stats

from datablame.analyses.changes import gains, linear_estimate, refits
from datablame.analyses.changes.change import Change
from datablame.context import measures
from datablame.context.measures import Measure
from datablame.context.row_ids import Ids, positions_of
from datablame.context.study_context import StudyContext
from datablame.data import splits
from datablame.data.rows import Rows
from datablame.errors import UnavailableError, listing
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array

_MOSTLY = 0.8
_BY_CHANCE = 0.001
_KEPT_PREPROCESSING = (
    "The whole pipeline cannot be fitted on the changed rows and then predict the targets, as when a category loses "
    "its last row, so this keeps the preprocessing and class weights as they were."
)


def what_if(
    context: StudyContext,
    change: Change,
    *,
    retrain: bool = True,
    seen: Ids = None,
    measure: Measure = None,
    targets: Ids = None,
    against: Ids = None,
) -> pd.DataFrame:
    """By target id, the loss before and after a change of the labelled rows. `attrs["gain"]` judges it overall."""
    metric = measures.sliced_metric(context, measure, targets=targets, against=against)
    data = context.model_inputs
    unseen = _unseen_targets(context, seen)
    in_training = change.in_training(data)
    in_training.applied(data.train)  # It refuses a change that leaves too little.
    estimated_changes = linear_estimate.loss_changes(context, in_training)

    notes, warnings = context.linear_proxy.notes("The estimate is"), list(context.warnings)
    notes += measures.notes(context, metric)
    warnings += _one_class_warnings(data.train, dropped=~in_training.kept)
    held_out = int(change.touched(data.labelled).sum() - in_training.touched(data.train).sum())
    if held_out:
        notes.append(f"{held_out:,} of the changed rows are held out from training, and are judged as they were given.")
    if not retrain:
        table = _estimates(data.targets.ids, context.predictions(data.targets).losses, estimated_changes)
        table.attrs.update(warnings=warnings, notes=notes)
        return table

    if (reason := context.model.why_not(REFIT)) is not None:
        raise UnavailableError(f"The model cannot be retrained, because {reason}; set retrain=False for the estimate.")
    before, after = refits.unchanged(context), refits.refitted(context, in_training)
    if after.kept_preprocessing:
        warnings.append(_KEPT_PREPROCESSING)
    decode = data.target_type.decode
    table = _estimates(data.targets.ids, before.losses[0], estimated_changes).assign(
        retrained=after.losses[0],
        label=decode(data.targets.labels),
        predicted_before=decode(before.predicted[0]),
        predicted_after=decode(after.predicted[0]),
    )
    gain = gains.measure(data.targets, before, after, metric=metric, unseen=unseen, loss_name=context.model.loss_name)
    table.attrs.update(gain=gain, notes=notes, warnings=warnings + refits.reproduction_warnings(context))
    return table


def _one_class_warnings(train: Rows, dropped: Array) -> list[str]:
    """Dropping rows of one class shifts every prediction, which can lower a loss and mend nothing."""
    if not dropped.any() or not len(train.target_type.classes):
        return []
    counts = np.bincount(train.labels[dropped])
    label = counts.argmax()
    usual_share, share = np.mean(train.labels == label), counts[label] / dropped.sum()
    chance = stats.binom.sf(counts[label] - 1, dropped.sum(), usual_share)
    if share < _MOSTLY or chance > _BY_CHANCE:
        return []
    return [
        f"This mostly removes one class: {counts[label]:,} of the {dropped.sum():,} dropped rows are "
        f"{listing([train.target_type.classes[label]])}, against {usual_share:.0%} of the training rows. That shifts "
        "every prediction away from it, so check a metric of the order, such as ROC AUC."
    ]


def _estimates(ids: pd.Index, before: Array, changes: Array) -> pd.DataFrame:
    return pd.DataFrame({"before": before, "estimated": np.maximum(before + changes, 0)}, ids)


def _unseen_targets(context: StudyContext, seen: Ids) -> Array:
    """Positions of the targets that neither training nor any ranking saw, nor any other row of their group."""
    data = context.raw_rows
    if seen is None:
        is_used = context.seen_targets()
    else:
        is_used = np.zeros(len(data.targets), bool)
        is_used[positions_of(seen, data.targets, "targets")] = True
    is_used[context.selection_targets] = True
    if data.leaked is not None:
        is_used |= data.leaked
    groups = splits.units(data.targets)
    return np.flatnonzero(~np.isin(groups, groups[is_used]))
