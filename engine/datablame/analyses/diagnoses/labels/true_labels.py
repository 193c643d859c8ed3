"""What each row's true label is likely to be: the audit's assessment, with what a review's answers add to it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from datablame.analyses.diagnoses.labels import audit, review
from datablame.analyses.diagnoses.labels.assessment import Assessment
from datablame.analyses.diagnoses.labels.logit import Design
from datablame.analyses.diagnoses.labels.review import Answers
from datablame.context.study_context import StudyContext
from datablame.numerics.arrays import Array
from datablame.store.decisions import History

_DOUBT = 0.02
"""Spread over the classes before answers are fitted, so that they can overturn what the audit was sure of."""
_LEAST_CHANCE = 0.2
"""No row is moved to a class that is less likely than this merely to fill that class."""


@dataclass(frozen=True, eq=False)
class TrueLabels:
    """Arrays with an entry for each labelled row."""

    assessment: Assessment
    answers: Answers
    given: Array
    """The column of `chances` that stands for the given label."""
    chances: Array
    """Of each true class: (rows, classes). A number has two, right and wrong. What was done in bulk has no part."""
    alternative: Array
    """The likeliest label other than the given one."""
    is_known: Array
    """Whether the label is verified or answered."""
    has_classes: bool
    design: Design | None
    """Of the answered rows, if there are any."""

    @cached_property
    def wrong(self) -> Array:
        """The chance that the given label is wrong."""
        is_other = np.arange(self.chances.shape[1]) != self.given[:, None]
        return np.asarray((self.chances * is_other).sum(axis=1, dtype=float).clip(0, 1))

    @property
    def probabilities(self) -> Array | None:
        """(rows, classes), in which every decision is certain. None for numbers."""
        if not self.has_classes:
            return None
        decided = self.answers.labels[:, None] == np.arange(self.chances.shape[1])
        return np.where(self.answers.is_decided[:, None], decided, self.chances)

    def labels(self) -> Array:
        """A label for each row. Each class gets about its expected count, which the likeliest label would not."""
        probabilities = self.probabilities
        if probabilities is None:
            return np.where((self.wrong > 0.5) & ~self.answers.is_decided, self.alternative, self.answers.labels)
        is_allowed = probabilities >= np.minimum(probabilities.max(axis=1, keepdims=True), _LEAST_CHANCE)
        labels, is_kept = probabilities.argmax(axis=1), self.answers.is_kept
        is_free = is_kept & (is_allowed.sum(axis=1) > 1)
        counts = probabilities[is_kept].sum(axis=0) - np.bincount(labels[is_kept & ~is_free], None, len(is_allowed.T))
        if is_free.any():
            labels[is_free] = _assigned(np.where(is_allowed, probabilities, -1e3)[is_free], counts.round().astype(int))
        return np.asarray(labels)

    def held_out_errors(self, rows: Array) -> Array:
        """For answered rows: whether each is wrong, less its chance of that by the other answers."""
        if self.design is None:
            return np.empty(0)
        answered = np.flatnonzero(self.answers.is_answered)
        truth = self.chances[answered].argmax(axis=1)
        chances = self.design.out_of_fold(truth, np.searchsorted(answered, rows))
        return np.asarray(chances[np.arange(len(rows)), self.given[rows]] - self.chances[rows, self.given[rows]])


def estimate(context: StudyContext, history: History | None = None) -> TrueLabels:
    """From all that is known. `history` is the review, if that has gone on since the study was defined."""
    known = history or review.history_of(context)
    return context.kept("true labels", (known.decisions, known.skipped), lambda: learned_from(context, known))


def learned_from(context: StudyContext, history: History | None = None, targets: Array | None = None) -> TrueLabels:
    """From these answers and the verified targets at these positions, by default all. It refits no predictor."""
    result, data = audit.run(context), context.raw_rows
    assessment = result.assessment if targets is None else result.verified_by(np.asarray(targets, np.intp))
    are_facts = context.definition.verified == "all"  # No answer then has anything to teach or to correct.
    answers = Answers.of(data, History() if are_facts else history or review.history_of(context))
    given, truth = map(result.of_type.as_classes, (data.labelled.labels, answers.labels))
    chances, design = assessment.chances[: len(given)].copy(), None
    answered = np.flatnonzero(answers.is_answered)
    if len(answered):
        whole = _design(result, assessment, given)
        design = whole.take(answered)
        chances = whole.predict(design.fit(truth[answered]))
    is_known = answers.is_answered | answers.is_confirmed | result.is_verified
    is_settled = result.is_verified & ~answers.is_answered
    chances[is_known] = np.where(is_settled, given, truth)[is_known, None] == np.arange(chances.shape[1])
    alternative = result.of_type.alternatives(assessment, chances)
    alternative = np.where(answers.is_answered & (truth != given), answers.labels, alternative)
    return TrueLabels(assessment, answers, given, chances, alternative, is_known, bool(len(data.classes)), design)


def _design(result: audit.StudyAudit, assessment: Assessment, given: Array) -> Design:
    count, class_count = len(given), assessment.chances.shape[1]
    chances, rows = assessment.chances[:count].astype(np.float32), np.arange(count)
    is_given = np.asarray(given[:, None] == np.arange(class_count), np.float32)
    rank = np.empty(count, np.float32)
    rank[np.argsort((chances * (1 - is_given)).sum(axis=1))] = np.linspace(-1, 1, count)
    few = [np.ones_like(rank), rank, is_given]
    if assessment.predicted.ndim == 2:
        few.append(2 * (assessment.predicted[rows] - assessment.predicted.mean(axis=0)))
    terms = [np.column_stack(few), *(x[:count] for x in result.terms)]
    if len(result.votes.names) > 1:
        terms.append(result.votes.by_annotator())
    return Design(np.log((1 - _DOUBT) * chances + _DOUBT / class_count), assessment.signals[:, :count], terms, is_given)


def _assigned(values: Array, counts: Array) -> Array:
    """Each row's class of highest value plus price, with prices at which the classes get these counts."""
    prices = np.zeros(values.shape[1])
    for _ in range(10):
        for one, count in enumerate(counts.clip(0, len(values))):
            margins = np.sort(np.delete(values + prices, one, axis=1).max(axis=1) - values[:, one])
            bounded = np.r_[margins[0] - 1, margins, margins[-1] + 1]
            prices[one] = np.clip(bounded[count : count + 2].mean(), -2, 2)  # No price outweighs a forbidden class.
    return np.asarray((values + prices).argmax(axis=1))
