"""A repair as a plain value: its steps, what they come to, and its gain."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from datablame.analyses.changes import column_edits, refits
from datablame.analyses.changes.change import Change, Combined, set_aside
from datablame.analyses.changes.column_edits import ColumnEdits
from datablame.analyses.changes.gain import Gain
from datablame.analyses.diagnoses.finding import Finding
from datablame.analyses.diagnoses.labels import relabelling, review
from datablame.analyses.diagnoses.labels.review import Answers
from datablame.analyses.diagnoses.registry import DIAGNOSES
from datablame.analyses.overview.findings import overview
from datablame.analyses.overview.repair import baselines, sentences, trial
from datablame.analyses.overview.repair.steps import DECISIONS, LABELS, Step, gathered, net
from datablame.analyses.overview.repair.trial import Trial, taken
from datablame.context import measures
from datablame.context.measures import Measure
from datablame.context.study_context import StudyContext
from datablame.data.column_roles import column_names
from datablame.errors import OptionError, choices
from datablame.metrics.protocol import Metric
from datablame.models.capabilities import REFIT
from datablame.remarks import Remark, Remarked, Remedy

StepNames = str | Iterable[str] | None
_NO_JUDGE = Remark.note(
    "judge",
    "To measure a gain, answer 80 rows in the review, of which every fourth is a random one, or ",
    Remedy("test"),
    ".",
)


@dataclass(frozen=True, eq=False)
class Plan(Remarked):
    steps: Sequence[Step]
    """All that were considered, in the order in which they were tried."""
    change: Change
    """What the taken ones come to."""
    columns: ColumnEdits
    """What that does to the columns, with gaps filled if the model takes none."""
    gain: Gain | None
    baselines: pd.DataFrame
    summary: str
    outlook: str
    """What more answers in the review are likely to add. Empty unless wrong labels are known to be left."""
    remarks: tuple[Remark, ...]
    measure: Measure
    findings: Sequence[Finding] = ()
    """Where no step earned its place, what was looked for."""

    @property
    def taken(self) -> list[Step]:
        return taken(self.steps)


def repair(context: StudyContext, measure: Measure = None, *, skip: StepNames = None, take: StepNames = None) -> Plan:
    """`skip` and `take` switch steps off and on once the choice is made, so that one switch moves no other."""
    metric, data = measures.judging_metric(context, measure).metric, context.raw_rows
    key = (measure, context.definition.decisions, context.definition.skipped)
    steps, judged = context.kept("repair", key, lambda: _chosen(context, measure, metric))
    steps = _switched(steps, skip, take)
    change = net(Combined([step.change for step in taken(steps)]), data)
    corrections = change.corrections(data)
    corrections.training_rows(data)  # It refuses a change that leaves too little.
    columns = replace(column_edits.for_model(context, corrections.column_edits)[0], constant=frozenset())
    columns = replace(columns, usual={name: x for name, x in (columns.usual or {}).items() if name in columns.missing})

    by_answers = trial.on_answers(context, metric, taken(steps))
    judged, measured = by_answers or (judged, taken(steps))
    gain, simpler, remarks = None, pd.DataFrame(columns=baselines.COLUMNS), [*columns.remarks]
    remarks += set_aside(context, context.definition.decisions)
    if judged is not None:
        gains, gain = judged.measured(measured)
        by_name = {step.name: one for step, one in zip(measured, gains, strict=True)}
        steps = [replace(step, gain=by_name.get(step.name, step.gain)) for step in steps]
        if gain is not None and gain.verdict != "honest" and measured and not context.targets_share_faults:
            simpler = baselines.simpler_means(judged, measured, is_optimistic=gain.optimistic)
        remarks += _on_judging(context, judged, gain)
    if gain is None and context.targets_share_faults and data.task != "generation":
        remarks.append(_NO_JUDGE)
    summary = sentences.summary(steps, change, gain, sentences.judges(context, gain, is_answered=bool(by_answers)))
    outlook = sentences.outlook(context, steps, change)
    plan = Plan(steps, change, columns, gain, simpler, summary, outlook, tuple(dict.fromkeys(remarks)), measure)
    if any(step.state in ("taken", "switched off") for step in steps) or data.task == "generation":
        return plan
    found = overview(context, measure)
    return replace(plan, summary=" ".join([summary, *([] if steps else found.coverage())]), findings=found.findings)


def _chosen(context: StudyContext, measure: Measure, metric: Metric) -> tuple[list[Step], Trial | None]:
    steps, judged = gathered(context, measure), trial.on_targets(context, metric)
    return _untried(context, steps) if judged is None else judged.chosen(steps), judged


def _untried(context: StudyContext, steps: Sequence[Step]) -> list[Step]:
    """With no targets to try them on, only the decisions are taken, and what enough answers vouch for."""
    answers = Answers.of(context.raw_rows, review.history_of(context)).is_answered.sum()
    sure = [DECISIONS, LABELS] if answers >= relabelling.ENOUGH_ANSWERS else [DECISIONS]
    return [replace(x, state="taken" if x.name in sure and x.proposal.is_backed else "offered") for x in steps]


def _switched(steps: Sequence[Step], skip: StepNames, take: StepNames) -> list[Step]:
    """To name a step that this data does not have is no error, so that one script serves each month's file."""
    off, on = (column_names(names, argument, "names of steps") for names, argument in ((skip, "skip"), (take, "take")))
    _check_names(off, on, [step.name for step in steps])

    def switched(step: Step) -> Step:
        if step.state == "taken":
            return replace(step, state="switched off") if step.name in off else step
        return replace(step, state="taken", is_forced=True, passed_over_by=frozenset()) if step.name in on else step

    return list(map(switched, steps))


def _check_names(off: Collection[object], on: Collection[object], names: Sequence[str]) -> None:
    kinds = [DECISIONS, *DIAGNOSES]
    for name in (*off, *on):
        if not isinstance(name, str) or name.partition("-")[0] not in kinds:
            raise OptionError(f"There is no step {name!r}; {choices(name, names or kinds)}")
        if name in off and name in on:
            raise OptionError(f"The step {name!r} is both skipped and taken; choose one.")


def _on_judging(context: StudyContext, judged: Trial, gain: Gain | None) -> list[Remark]:
    remarks = [] if gain is None else list(gain.remarks)
    if context.model.has(REFIT):
        return [*remarks, *refits.reproduction_warnings(context)]
    why = f"Your model cannot be retrained, because {context.model.why_not(REFIT)}."
    return [*remarks, Remark.note("fit", f"{why} The figures are a stand-in's: the {judged.context.model.name}.")]
