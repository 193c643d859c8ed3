"""The steps that a repair may take: the user's decisions, and what each finding proposes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from datablame.analyses.changes import judge
from datablame.analyses.changes.change import Change, Drop, DropColumns, MarkMissing, Relabel, from_decisions
from datablame.analyses.changes.gain import Gain
from datablame.analyses.changes.judge import Fold
from datablame.analyses.diagnoses.finding import Proposal
from datablame.analyses.diagnoses.labels import review
from datablame.analyses.diagnoses.labels.finding import DIAGNOSIS as LABEL_AUDIT
from datablame.analyses.diagnoses.labels.review import Answers
from datablame.analyses.diagnoses.registry import DIAGNOSES
from datablame.analyses.overview import findings
from datablame.context import measures
from datablame.context.measures import Measure
from datablame.context.study_context import StudyContext
from datablame.data.rows import Dataset
from datablame.errors import ModelError, OptionError, UnavailableError
from datablame.numerics.arrays import Array
from datablame.progress import in_stages
from datablame.store.digest import digest

DECISIONS = "decisions"
LABELS = LABEL_AUDIT.kind
_HANDFUL = 10
"""The audit has seen every verified target, so none is left to judge what it guided. So few are let pass,
unless they seem to gain by themselves, as rows that a ranking picked do."""
State = Literal["taken", "offered", "left out", "switched off"]


@dataclass(frozen=True, eq=False)
class Step:
    name: str
    """The kind of its finding, with a number from the second on."""
    title: str
    proposal: Proposal
    mends_a_leak: bool = False
    state: State = "left out"
    gain: Gain | None = None
    """Beyond the steps before it."""
    is_forced: bool = False
    """Whether it is taken only because the user asked for it."""
    passed_over_by: frozenset[int] = field(default_factory=frozenset)
    """The folds whose own choice, made without their targets, would not have taken it."""

    @property
    def change(self) -> Change:
        return self.proposal.change

    @property
    def is_learned(self) -> bool:
        """Whether each fold of the targets has its own version of the change."""
        return any(fold.is_learned for fold in self.proposal.folds or ())

    @property
    def why_left_out(self) -> str:
        """As a clause."""
        if self.passed_over_by and self.gain is not None and self.gain.is_real:
            return "the gain does not hold if some test rows choose the step and others judge it"
        return "it could not be tried" if self.gain is None else self.gain.outcome

    def change_without(self, targets: Array) -> Change:
        """The change as it was chosen without these targets, if it ever was."""
        for fold in self.proposal.folds or ():
            if np.isin(targets, fold.judges).any():
                return fold.change
        return self.change

    def judges_among(self, targets: Array) -> Array:
        folds = self.proposal.folds
        return targets if folds is None else np.intersect1d(targets, np.concatenate([one.judges for one in folds]))


def gathered(context: StudyContext, measure: Measure) -> list[Step]:
    """In the order in which they are tried: leaks, decisions, cells, labels, and then drops from the smallest up."""
    data, is_spared = context.raw_rows, _spared(context)
    found = list(in_stages(lambda kind: findings.find(context, kind, measure), list(DIAGNOSES), "Looking for faults"))
    unexplained = {finding.kind for finding in findings.Overview.of(found).findings if finding.proposals}
    decided = _decided(context, measure, [proposal for finding in found for proposal in finding.proposals])
    steps = [Step(DECISIONS, "Your decisions", decided)]
    for finding in found:
        for number, proposal in enumerate(finding.proposals, 1):
            if finding.kind not in unexplained and not proposal.is_backed:
                continue  # It would treat a symptom of another finding.
            folds = proposal.folds and [replace(x, change=net(x.change, data, is_spared)) for x in proposal.folds]
            proposal = replace(proposal, change=net(proposal.change, data, is_spared), folds=folds)
            name = finding.kind if number == 1 else f"{finding.kind}-{number}"
            steps.append(Step(name, finding.title, proposal, judge.only_mends_a_leak(context, proposal.change)))

    def order(step: Step) -> tuple[bool, bool, int, int]:
        corrections = step.change.corrections(data)
        return not step.mends_a_leak, step.name != DECISIONS, (~corrections.kept).sum(), corrections.touched(data).sum()

    return sorted((step for step in steps if step.change.actions()), key=order)


def _decided(context: StudyContext, measure: Measure, proposals: Sequence[Proposal]) -> Proposal:
    """A label given by hand owes nothing to the targets. Drops and bulk decisions may follow a ranking for them."""
    data, decisions = context.raw_rows, context.definition.decisions
    decided = Proposal(from_decisions(context, decisions), "You decided this.", is_backed=True)
    guided = [one for one in decisions if one.action == "drop" or (one.bulk and one.action == "relabel")]
    if not guided or not data.has_test:
        return decided
    is_handful = context.definition.verified == "test" and len(guided) <= _HANDFUL
    if is_handful and not _seems_to_gain(context, from_decisions(context, guided), measure):
        return decided
    for proposal in proposals:  # A finding's own change keeps its judges.
        if digest(proposal.change.corrections(data)) == digest(decided.change.corrections(data)):
            return replace(decided, folds=proposal.folds, doubted=proposal.doubted)
    return replace(decided, folds=[Fold(decided.change, judge.unseen(context))])


def _seems_to_gain(context: StudyContext, change: Change, measure: Measure) -> bool:
    with suppress(ModelError, OptionError, UnavailableError):
        return judge.judge(context, change, measures.judging_metric(context, measure)).verdict == "optimistic"
    return False


def net(change: Change, data: Dataset, is_spared: Array | None = None) -> Change:
    """What a change comes to, with each row counted once, and without what it does to the spared rows."""
    corrections = change.corrections(data)
    is_touched = corrections.touched(data) if is_spared is None else corrections.touched(data) & ~is_spared
    relabelled = np.flatnonzero(is_touched & corrections.kept)
    missing = {
        name: sorted(codes, key=str)
        for name, codes in corrections.missing.items()
        if name not in corrections.dropped_columns
    }
    to_rows = Relabel(relabelled, corrections.labels[relabelled]) + Drop(np.flatnonzero(is_touched & ~corrections.kept))
    return to_rows + MarkMissing(missing) + DropColumns(sorted(corrections.dropped_columns, key=str))


def _spared(context: StudyContext) -> Array:
    """A mask of the rows that only the user may change: those decided or verified, and a split column's test rows."""
    data, verified = context.raw_rows, context.definition.train.verified
    is_spared = Answers.of(data, review.history_of(context)).is_decided.copy()
    if verified is not None:
        is_copy = np.isin(np.arange(len(is_spared)), data.copies[:, 0])  # It leaks, however right its label is.
        is_spared |= verified.iloc[data.labelled.origins, 0].to_numpy(bool) & ~is_copy
    if not context.targets_share_faults:
        is_spared[data.held_out] = True
    return is_spared
