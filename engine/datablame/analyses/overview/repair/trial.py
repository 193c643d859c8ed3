"""Choosing the steps, and measuring them on rows that had no part in that choice.

The steps are tried in order, each on top of those before it. The whole choice is then made again for each fold of the
targets, from the other folds, and a fold's targets judge only the repair that was chosen without them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from datablame.analyses.changes import column_edits, judge
from datablame.analyses.changes.change import NO_CHANGE, Change, Combined, Relabel
from datablame.analyses.changes.export import edits
from datablame.analyses.changes.gain import Gain, least_gain
from datablame.analyses.changes.judge import Fold
from datablame.analyses.diagnoses.labels import relabelling, review, true_labels
from datablame.analyses.overview.repair.steps import DECISIONS, LABELS, Step, net
from datablame.context.definition import StudyDefinition
from datablame.context.study_context import StudyContext
from datablame.data.io.corrections.edits import edited_source
from datablame.data.rows import Dataset
from datablame.errors import DataError, ModelError, OptionError
from datablame.metrics.protocol import Metric
from datablame.metrics.slices import Sliced
from datablame.models.capabilities import REFIT
from datablame.models.definition import ModelSettings
from datablame.models.user_model import UserModel
from datablame.numerics.arrays import Array
from datablame.progress import in_stages
from datablame.store.decisions import History

_LEAST_SAMPLE = 20
"""Random answers from which they judge, in place of held-out rows whose own labels may be wrong."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A study whose model can be retrained and that has targets. Its labelled rows are those of the user's study."""

    context: StudyContext
    measure: Metric
    original: Dataset | None = None
    """The user's own rows, if `context` is another study, which may number the classes otherwise."""

    @cached_property
    def parts(self) -> list[Array]:
        return judge.parts(self.context)

    @cached_property
    def metric(self) -> Sliced:
        return Sliced(self.measure, np.arange(len(self.context.raw_rows.targets)))

    def chosen(self, steps: Sequence[Step]) -> list[Step]:
        """The same steps, of which those that earn their place are taken."""
        done: list[Step] = []
        for step in in_stages(lambda step: self._tried(step, taken(done)), steps, "Trying each step"):
            done.append(step)
        return done

    def measured(self, steps: Sequence[Step]) -> tuple[list[Gain | None], Gain | None]:
        """The gain of each step beyond those before it, and of them all, on the same judges."""

        def gain(number: int) -> Gain | None:
            if number == len(steps):
                return self._verdict(self.folds(steps), before=None)
            folds = self.folds(steps[: number + 1], number, judged=steps)
            return self._verdict(folds, before=None if steps[number].mends_a_leak else NO_CHANGE)

        *gains, whole = in_stages(gain, range(len(steps) + 1), "Measuring the gain")
        return gains, whole

    def folds(self, steps: Sequence[Step], start: int = 0, judged: Sequence[Step] | None = None) -> list[Fold]:
        """For each part of the targets, the steps as chosen without it, measured from the first `start` of them."""
        folds, is_learned = [], any(step.is_learned for step in steps[start:])
        doubted = [target for step in (*steps, *(judged or ())) for target in step.proposal.doubted]
        for number, part in enumerate(self.parts):
            changes = [NO_CHANGE if number in step.passed_over_by else step.change_without(part) for step in steps]
            changes = list(map(self._renumbered, changes))
            part = np.setdiff1d(part, doubted)
            for step in steps if judged is None else judged:
                part = step.judges_among(part)
            folds.append(Fold(Combined(changes), part, Combined(changes[:start]), is_learned, doubted))
        return folds

    def _renumbered(self, change: Change) -> Change:
        if self.original is None:
            return change
        labels = change.corrections(self.original).labels
        rows = np.flatnonzero(labels != self.original.labelled.labels)
        cells = self.original.target_type.as_cells(labels[rows])
        return change + Relabel(rows, self.context.raw_rows.target_type.encode(cells))

    def _verdict(self, folds: Sequence[Fold], before: Change | None, control: bool = False) -> Gain | None:
        """None if the model cannot be fitted on what is left."""
        try:
            gain = judge.cross_fitted(self.context, folds, self.metric, before=before, has_control=control)
        except (ModelError, OptionError):
            return None
        return gain if gain.rows else None

    def _tried(self, step: Step, earlier: list[Step]) -> Step:
        proposal, step = step.proposal, replace(step, gain=step.proposal.gain)
        if proposal.question:
            return replace(step, state="offered")
        if step.mends_a_leak and self._verdict(self.folds([*earlier, step]), None) is None:
            return step  # Nothing would be left to train on.
        if step.name == DECISIONS or step.mends_a_leak or (proposal.is_backed and self.context.targets_share_faults):
            return replace(step, state="taken")
        if not proposal.is_backed and proposal.gain is not None and not proposal.is_confirmed_by(proposal.gain):
            return step
        folds = self.folds([*earlier, step], len(earlier), judged=[step])
        gain = self._verdict(folds, NO_CHANGE, control=proposal.gain is None and not proposal.is_backed)
        step = replace(step, gain=gain)
        if not _earns_its_place(step, gain):
            return step
        folds = self.folds([*earlier, step], len(earlier), judged=[])  # Any that is not doubted may help to choose.
        others = [self._verdict(folds[:n] + folds[n + 1 :] or folds, NO_CHANGE) for n in range(len(folds))]
        against = frozenset(n for n, gain in enumerate(others) if not _earns_its_place(step, gain))
        step = replace(step, passed_over_by=against)
        if against:  # Then it was a near thing, and must still earn its place as each fold would have chosen.
            gain = self._verdict(self.folds([*earlier, step], len(earlier), [step]), NO_CHANGE)
        return replace(step, state="taken") if _earns_its_place(step, gain) else step


def _earns_its_place(step: Step, gain: Gain | None) -> bool:
    """With other evidence for it, it need only seem harmless: a few verified rows can show little else."""
    if gain is None or not step.proposal.is_backed:
        return step.proposal.is_confirmed_by(gain)
    is_righter = gain.scale.is_loss and (gain.accuracy_after or 0) > (gain.accuracy_before or 0)
    seems_harmless = step.proposal.needs_clear_harm or gain.size > -least_gain(gain.scale, gain.before)
    return is_righter or (gain.verdict != "worse" and seems_harmless)


def taken(steps: Iterable[Step]) -> list[Step]:
    return [step for step in steps if step.state == "taken"]


def on_targets(context: StudyContext, metric: Metric) -> Trial | None:
    """The study itself or, if its model cannot be retrained, its rows with a stand-in. None if it has no targets."""
    if not context.raw_rows.has_test:
        return None
    return Trial(context, metric) if context.model.has(REFIT) else _other(context, _retrainable(context), metric)


def on_answers(context: StudyContext, metric: Metric, steps: Sequence[Step]) -> tuple[Trial, list[Step]] | None:
    """With no test rows, the review's random answers are held out as such, and the steps are learned without them."""
    data, history = context.raw_rows, review.history_of(context)
    if not context.targets_share_faults or data.task == "generation" or len(history.decisions) < _LEAST_SAMPLE:
        return None
    labels = true_labels.estimate(context)
    sample = np.sort(review.random_order(labels.answers, labels.is_known, context.seed)[0])
    if len(sample) < _LEAST_SAMPLE:
        return None
    origins, definition = set(data.labelled.origins[sample].tolist()), _retrainable(context)
    train = edited_source(definition.train, edits(context, Relabel(sample, labels.answers.labels[sample])))
    trial = _other(context, replace(definition, train=train, test=None, held_out=tuple(sorted(origins))), metric)
    if trial is None:
        return None
    others = History(tuple(one for one in history.decisions if one.position not in origins), history.skipped)
    learned = true_labels.learned_from(context, others)
    is_spared = np.isin(np.arange(len(data.labelled)), sample) | relabelling.accepted_beyond(labels, learned)

    def without_sample(step: Step) -> Step:
        change = step.change
        if step.name == LABELS:
            change = relabelling.change_for(context, learned, is_backed=step.proposal.is_backed)
        proposal = replace(step.proposal, change=net(change, data, is_spared), folds=None, doubted=())
        return replace(step, proposal=proposal, passed_over_by=frozenset())

    return trial, list(map(without_sample, steps))


def _retrainable(context: StudyContext) -> StudyDefinition:
    """With the user's model to be fitted afresh, or else the default linear one on the same features."""
    definition, data = context.definition_so_far(), context.raw_rows
    definition = replace(definition, decisions=(), skipped=(), ranked_targets=(), verified=None)
    if context.model.has(REFIT):
        return replace(definition, model=definition.model.to_fit_again())
    columns = [name for name in definition.train.frame if name not in definition.roles.named().values()]
    used = column_edits.features_of(context, set(columns) - context.unused_columns)
    ignore = tuple(name for name in columns if name not in used and name != data.label)
    roles = replace(definition.roles, task=data.task, classes=(), ignore=ignore)
    train, test = (source and replace(source, probabilities=None) for source in (definition.train, definition.test))
    model = UserModel(settings=ModelSettings(encoder=definition.model.settings.encoder), device=definition.model.device)
    return replace(definition, train=train or definition.train, test=test, roles=roles, model=model)


def _other(context: StudyContext, definition: StudyDefinition, metric: Metric) -> Trial | None:
    try:
        other = StudyContext(definition, context.scheduler)
        other.model  # noqa: B018 - It is fitted here, where that may fail.
    except (DataError, ModelError, OptionError):  # Such as stored predictions that come with no features.
        return None
    return Trial(other, metric, context.raw_rows)
