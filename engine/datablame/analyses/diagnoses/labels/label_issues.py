"""What the label audit finds: a line for each row, how many labels are wrong, and which rows to ask about."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from datablame.analyses.changes import change, linear_estimate
from datablame.analyses.diagnoses.labels import audit, count, review, true_labels, votes
from datablame.analyses.diagnoses.labels.assessment import in_words
from datablame.analyses.diagnoses.labels.count import Count
from datablame.analyses.diagnoses.labels.true_labels import TrueLabels
from datablame.analyses.influence import smooth_forms
from datablame.context import measures
from datablame.context.measures import Measure
from datablame.context.study_context import StudyContext
from datablame.errors import OptionError, UnavailableError, choices
from datablame.metrics.slices import Sliced
from datablame.numerics.arrays import Array
from datablame.remarks import Remark, Remarked, Remedy
from datablame.store.decisions import History

_UNLIKE = 4.0
"""In standard errors: how far the verified rows' mean prediction may lie from the training rows' by chance."""
_STATES = ("", "The label is verified.", "The label was confirmed in the review.", "It was corrected in the review.")


@dataclass(frozen=True, eq=False)
class LabelIssues(Remarked):
    table: pd.DataFrame
    """By the id of each labelled row: `label`, `suggested`, `score`, `flagged`, `reason`, `alternative` and `harm`."""
    summary: str
    can_judge: bool
    """False if the features say too little about the label, and no checked rows make up for that."""
    count: Count
    harm_to: str | None
    """The title of the metric that `harm` is to. None for the loss."""
    remarks: tuple[Remark, ...]
    """The audit's own notes and warnings. The study's warnings are not among them."""

    @property
    def estimated_wrong(self) -> int:
        return self.count.estimate

    @property
    def estimated_range(self) -> tuple[int, int]:
        return self.count.low, self.count.high

    @property
    def flagged(self) -> Array:
        return np.asarray(self.table["flagged"])


def issues(context: StudyContext, measure: Measure = None, history: History | None = None) -> LabelIssues:
    """`history` is the review, if that has gone on since the study was defined."""
    result, labels = audit.run(context), true_labels.estimate(context, history)
    rows, verified, score = context.raw_rows.labelled, context.definition.verified, labels.wrong
    is_flagged = (score > 0.5) & (labels.alternative != rows.labels)
    is_suggested = is_flagged | (not labels.has_classes) & ~labels.is_known
    metric, decode = _followed_metric(context, measure), rows.target_type.decode
    columns = {
        "label": decode(rows.labels),
        "suggested": decode(np.where(is_suggested, labels.alternative, rows.labels)),
        "score": score,
        "flagged": is_flagged,
        "reason": _reasons(result, labels, is_flagged),
        "alternative": decode(labels.alternative),
        "harm": _harm(context, labels.alternative, metric),
    }
    if context.definition.train.votes is not None:
        columns["consensus"] = decode(labels.chances.argmax(axis=1))
    if verified == "all":
        columns["surprise"] = 1 - result.unaided.chances[np.arange(len(rows)), labels.given]

    remarks, is_typical = _remarks(context, result, labels), True
    remarks += change.set_aside(context, (history or review.history_of(context)).decisions)
    if verified == "test" and not (is_typical := _targets_are_typical(context, result)):
        words = "The verified rows are not like the training rows, so they may condemn labels that are right."
        remarks.append(Remark.warning("label", words))
    sample = review.random_order(labels.answers, labels.is_known, context.seed)[0]
    counted = count.of(labels, sample, verified_targets=verified == "test" and is_typical)
    can_judge = bool(labels.assessment.is_assessed.any() or is_flagged.any() or counted.basis in ("sample", "known"))
    summary = count.summary(counted, rows=len(rows), flagged=int(is_flagged.sum()), can_judge=can_judge)
    if verified == "all":
        summary = f"All {len(rows):,} labels are verified, so none is called wrong, however surprising."
    if not can_judge:
        remarks.append(Remark.warning("label", summary))
    harm_to = None if metric is None else metric.title
    return LabelIssues(pd.DataFrame(columns, rows.ids), summary, can_judge, counted, harm_to, tuple(remarks))


def to_review(
    context: StudyContext,
    order: review.Order = "informative",
    annotator: Hashable | None = None,
    history: History | None = None,
) -> Array:
    """Positions of the labelled rows that are left to ask about, in order."""
    labels = true_labels.estimate(context, history)
    random_rows = review.random_order(labels.answers, labels.is_known, context.seed)[1]
    rows = review.queue(labels.chances, labels.wrong, labels.answers, random_rows, order)
    if annotator is None:
        return rows
    cast = _named_votes(context)
    if not isinstance(annotator, Hashable) or annotator not in cast.names:
        raise OptionError(f"There is no annotator {annotator!r}; {choices(annotator, cast.names)}")
    return np.asarray(rows[np.isin(rows, cast.rows[cast.annotators == cast.names.get_loc(annotator)])])


def annotators(context: StudyContext, history: History | None = None) -> pd.DataFrame:
    cast = _named_votes(context)
    return votes.annotator_table(cast, context.raw_rows.labelled, true_labels.estimate(context, history).chances)


def _named_votes(context: StudyContext) -> votes.Votes:
    if not votes.are_named(context):
        raise UnavailableError("No column is named like annotator, worker or source; ", Remedy("votes"), ".")
    return audit.run(context).votes


def _followed_metric(context: StudyContext, measure: Measure) -> Sliced | None:
    """On the selection targets. None for the loss, and for a metric that has no direction, value or smooth form."""
    metric = Sliced(measures.find_metric(context, measure), context.selection_targets)
    if metric.greater_is_better is None or not smooth_forms.can_differentiate(context, metric):
        return None
    return metric if measures.has_value(context, metric) else None


def _harm(context: StudyContext, alternatives: Array, metric: Sliced | None) -> Array:
    """The gain in the metric, or else the loss, if each row alone got its alternative. NaN for a held-out row."""

    def compute() -> dict[str, Array]:
        head, positions = context.linear_proxy.head, context.model_inputs.train_positions
        labels, weights = head.terms(replace(head.train, labels=alternatives[positions]))
        theta, changed = head.optimum.theta, replace(head.objective, labels=labels, weights=weights)
        followed = metric or Sliced(measures.find_metric(context, "loss"), context.selection_targets)
        harm, pull = np.full(len(alternatives), np.nan), changed.residuals(theta) - head.objective.residuals(theta)
        harm[positions] = linear_estimate.row_scores(context, followed, pull)
        return {"harm": harm}

    key = ("harm", metric and measures.cache_key(context, metric), alternatives, context.encoding_notes)
    return context.cache.remember(key, compute)["harm"]


def _reasons(result: audit.StudyAudit, labels: TrueLabels, is_flagged: Array) -> pd.Categorical:
    reasons = result.of_type.reasons(labels.assessment, is_flagged, labels.alternative, result.neighbours)
    sentences, cast, count = reasons.categories.tolist(), result.votes, len(is_flagged)
    given = np.bincount(cast.rows, minlength=count)
    agreeing = np.bincount(cast.rows, cast.labels == labels.given[cast.rows], count) if given.max() > 1 else given

    def sentence(code: int, state: int, in_conflict: int, agreeing: int, given: int) -> str:
        words = _STATES[state] or sentences[code]
        if given > 1:
            words += f" The label has {agreeing} of {given} votes."
        return f"{words} An identical row has another label." if in_conflict else words

    state = np.select([is_flagged & labels.is_known, labels.is_known & ~result.is_verified, labels.is_known], [3, 2, 1])
    return in_words(
        sentence, code=reasons.codes, state=state, in_conflict=result.in_conflict, agreeing=agreeing, given=given
    )


def _remarks(context: StudyContext, result: audit.StudyAudit, labels: TrueLabels) -> list[Remark]:
    notes = labels.assessment.notes.tolist()
    if result.annotator_column is not None:
        notes.append(f"The column {result.annotator_column!r} is taken to say where each label came from.")
    if result.refit_failed:
        notes.append("Your model could not be refitted in folds, so it has no vote.")
    if context.model_inputs is context.raw_rows:
        notes += context.encoding_notes
    notes += context.linear_proxy.notes("How much a label hurts is")
    return [Remark.note("label", note) for note in notes]


def _targets_are_typical(context: StudyContext, result: audit.StudyAudit) -> bool:
    """Classes in other proportions look just like wrong labels, but they also shift the predictions."""
    data = context.raw_rows
    predicted = result.unaided.predicted.reshape(len(result.unaided.predicted), -1)
    targets = predicted[data.held_out] if data.holds_out else predicted[len(data.labelled) :]
    train = predicted[data.train_positions]
    error = train.std(axis=0) * np.sqrt(1 / len(targets) + 1 / len(train)) + 0.002
    return bool((np.abs(targets.mean(axis=0) - train.mean(axis=0)) <= _UNLIKE * error).all())
