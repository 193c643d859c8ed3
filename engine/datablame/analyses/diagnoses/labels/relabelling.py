"""The change that the audit proposes: each row gets its likely label, learned from all that is known."""

import numpy as np

from datablame.analyses.changes import judge
from datablame.analyses.changes.change import Relabel
from datablame.analyses.changes.judge import Fold
from datablame.analyses.diagnoses.finding import Proposal
from datablame.analyses.diagnoses.labels import true_labels
from datablame.analyses.diagnoses.labels.count import Count
from datablame.analyses.diagnoses.labels.true_labels import TrueLabels
from datablame.context.study_context import StudyContext
from datablame.metrics.slices import Sliced
from datablame.numerics.arrays import Array
from datablame.progress import in_stages

ENOUGH_ANSWERS = 40
"""Fewer say too little about the other rows to vouch for what is done to them."""
_LEAST_ODDS = 1.5
"""Of a new label against the given one. Near a tie the given labels keep a model from growing too sure, and
`benchmarks/repair.py` gains about as much from 1.3 to 2."""


def proposal(context: StudyContext, metric: Sliced, count: Count) -> Proposal:
    labels, data = true_labels.estimate(context), context.raw_rows
    evidence = _evidence(context, labels, count)

    def without(part: Array) -> Fold:
        learned = true_labels.learned_from(context, targets=np.delete(np.arange(len(data.targets)), part))
        rows = np.flatnonzero(accepted_beyond(labels, learned))
        undone = Relabel(rows, data.labelled.labels[rows])
        return Fold(change_for(context, learned, is_backed=bool(evidence)) + undone, part, is_learned=True)

    change, folds = change_for(context, labels, is_backed=bool(evidence)), None
    if context.definition.verified == "test":
        folds = list(in_stages(without, judge.parts(context), "Learning"))
    gain = judge.tried(context, change, metric, folds=folds, has_control=not evidence)
    reason = evidence or "Models that never saw these labels dispute them."
    return Proposal(change, reason, gain, folds, is_backed=bool(evidence), needs_clear_harm=bool(evidence))


def change_for(context: StudyContext, labels: TrueLabels, *, is_backed: bool) -> Relabel:
    """Without evidence of how large each class truly is, only the flagged rows change."""
    given = context.raw_rows.labelled.labels
    new = labels.labels() if is_backed else np.where(labels.wrong > 0.5, labels.alternative, given)
    rows = np.flatnonzero(new != given)
    if is_backed and (chances := labels.probabilities) is not None:
        rows = rows[chances[rows, new[rows]] > _LEAST_ODDS * chances[rows, given[rows]]]
    return Relabel(rows, new[rows])


def accepted_beyond(labels: TrueLabels, fewer: TrueLabels) -> Array:
    """A mask of the suggestions that were accepted in bulk, and that `fewer`, which learned from fewer rows, lacks.

    They are owed to the rows that it went without, so those cannot judge them.
    """
    is_accepted = labels.answers.is_decided & labels.answers.is_kept & ~labels.is_known
    return np.asarray(is_accepted & (labels.wrong > 0.5) & (fewer.wrong <= 0.5))


def _evidence(context: StudyContext, labels: TrueLabels, count: Count) -> str:
    """What shows that labels are wrong, beyond the labels themselves. Empty if nothing does."""
    answered = labels.answers.is_answered
    if answered.sum() >= ENOUGH_ANSWERS and (corrected := round(labels.wrong[answered].sum())):
        return f"Learned from your {answered.sum():,} answers, of which {corrected:,} corrected a label."
    if count.basis == "verified" and count.low > 0:
        return f"Learned from the {len(context.raw_rows.targets):,} verified rows, which show that labels are wrong."
    if context.definition.train.votes is not None:
        return "The annotators' votes, weighed by how reliable each one is, favour other labels."
    return ""
