"""A repair as a plain value: its steps, its gain, and the sentences that tell of them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from datablame.analyses.changes import column_edits, refits
from datablame.analyses.changes.change import Change, Combined, in_words, set_aside
from datablame.analyses.changes.column_edits import ColumnEdits
from datablame.analyses.changes.gain import Gain, least_gain
from datablame.analyses.diagnoses.labels import label_issues, relabelling, review, true_labels
from datablame.analyses.diagnoses.labels.review import Answers
from datablame.analyses.diagnoses.registry import DIAGNOSES
from datablame.analyses.overview.repair import baselines, trial
from datablame.analyses.overview.repair.steps import DECISIONS, LABELS, Step, gathered, net
from datablame.analyses.overview.repair.trial import Trial, taken
from datablame.context import measures
from datablame.context.measures import Measure
from datablame.context.study_context import StudyContext
from datablame.data.column_roles import column_names
from datablame.errors import OptionError, choices
from datablame.metrics.protocol import Metric
from datablame.models.capabilities import REFIT
from datablame.remarks import Remark, Remedy
from datablame.wording import Scale

StepNames = str | Iterable[str] | None
ANSWERS = 100
"""How many further answers the outlook is for."""
_VISIBLE = 0.001
"""The last digit of an accuracy as it is shown."""
_WHY_NOTHING = {
    "switched off": "Every step is switched off.",
    "left out": "No step made the model clearly better.",
    "": "Nothing was found to mend.",
}
_NO_JUDGE = Remark.note(
    "judge",
    "To measure a gain, answer 80 rows in the review, of which every fourth is a random one, or ",
    Remedy("test"),
    ".",
)


@dataclass(frozen=True, eq=False)
class Plan:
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
    """What more answers in the review are likely to add. Empty if they would correct nothing."""
    remarks: tuple[Remark, ...]
    measure: Measure

    @property
    def taken(self) -> list[Step]:
        return taken(self.steps)


def repair(context: StudyContext, measure: Measure = None, *, skip: StepNames = None, take: StepNames = None) -> Plan:
    """`skip` and `take` switch steps off and on once the choice is made, so that one switch moves no other."""
    metric, data = measures.judging_metric(context, measure).metric, context.raw_rows
    steps, judged = _chosen(context, measure, metric)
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
    summary = _summary(steps, change, gain, _judges(context, gain, is_answered=by_answers is not None))
    outlook = _outlook(context, steps, change)
    return Plan(steps, change, columns, gain, simpler, summary, outlook, tuple(dict.fromkeys(remarks)), measure)


def _chosen(context: StudyContext, measure: Measure, metric: Metric) -> tuple[list[Step], Trial | None]:
    """The last choice is kept, since each switch starts from it."""
    key = (measure, context.definition.decisions, context.definition.skipped)
    last: tuple[object, list[Step], Trial | None] | None = context.memo.get("repair")
    if last is None or last[0] != key:
        steps, judged = gathered(context, measure), trial.on_targets(context, metric)
        steps = _untried(context, steps) if judged is None else judged.chosen(steps)
        last = context.memo["repair"] = key, steps, judged
    return last[1], last[2]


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
    return [
        *remarks,
        Remark.note("fit", f"{why} The figures are a stand-in's: the {judged.context.model.name}."),
    ]


# In words.


def _judges(context: StudyContext, gain: Gain | None, *, is_answered: bool) -> str:
    if gain is None:
        return ""
    kind = "randomly drawn answers" if is_answered else "held-out rows" if context.targets_share_faults else "test rows"
    part = "may have helped to choose" if gain.optimistic else "had no part in choosing"
    stand_in = "" if context.model.has(REFIT) else ", for a linear stand-in of your model"
    return f"{gain.rows:,} {kind}{f' that {part} this' * (gain.verdict != 'honest')}{stand_in}"


def _summary(steps: Sequence[Step], change: Change, gain: Gain | None, judges: str) -> str:
    sentences, title = [in_words(change)], gain and gain.scale.title
    if gain is None:
        only_decided = [step.name for step in taken(steps)] == [DECISIONS]
        sentences.append(f"There is nothing to judge a repair by{', so only your decisions are made' * only_decided}.")
    elif not taken(steps):
        states = [str(step.state) for step in steps] or [""]
        sentences += [words for state, words in _WHY_NOTHING.items() if state in states][:1]
    elif gain.verdict == "honest" and not _matters(gain):
        sentences.append(f"That removes a leak, which hardly flattered the {title}.")
    elif gain.verdict == "honest":
        before, after = gain.scale.figures(gain.before, gain.after)
        sentences.append(f"A leak flattered the score: on {judges}, the honest {title} is {after}, not {before}.")
    else:
        if leaks := [step.gain for step in taken(steps) if step.mends_a_leak and step.gain and _matters(step.gain)]:
            before, after = gain.scale.figures(leaks[0].before, leaks[-1].after)
            sentences.append(f"Without the leak, the honest {title} is {after}, not {before}.")
        sentences.append(f"{_movements(gain)} on {judges}.")
        if gain.verdict == "no clear change" and abs(gain.size) > 1e-7 * abs(gain.before):
            is_partly_clear = _leads_with_accuracy(gain) and gain.metrics["low"]["accuracy"] > 0
            sentences.append(f"{'The change in the loss' if is_partly_clear else 'That'} could be chance.")
    if offered := [step for step in steps if step.state == "offered"]:
        subject = "One step is" if len(offered) == 1 else f"{len(offered)} steps are"
        sentences += [f"{subject} offered for you to decide.", offered[0].proposal.question]
    return " ".join(filter(None, sentences))


def _matters(gain: Gain) -> bool:
    return abs(gain.size) > least_gain(gain.scale, gain.before)


def _leads_with_accuracy(gain: Gain) -> bool:
    """A loss of classes means little to most people, so the accuracy goes first if it moves."""
    return gain.scale.is_loss and abs(gain.metrics["gain"].get("accuracy", 0)) >= _VISIBLE


def _movements(gain: Gain) -> str:
    def from_to(scale: Scale, before: float, after: float) -> str:
        after = before if np.isclose(before, after, 1e-7, 0) else after
        old, new = scale.figures(before, after)
        return f"stays at {old}" if before == after else f"{'rises' if after > before else 'falls'} from {old} to {new}"

    text = f"the {gain.scale.title} {from_to(gain.scale, gain.before, gain.after)}"
    if _leads_with_accuracy(gain):
        accuracy = from_to(Scale("accuracy", is_share=True), *gain.metrics.loc["accuracy"][["before", "after"]])
        text = f"accuracy {accuracy}, and the {gain.movement},"
    return text[0].upper() + text[1:]


def _outlook(context: StudyContext, steps: Sequence[Step], change: Change) -> str:
    """The labels that the next answers would correct, at the rate at which the relabelling step gained by its own."""
    if context.raw_rows.task == "generation":
        return ""
    labels, data = true_labels.estimate(context), context.raw_rows
    rows, corrections = label_issues.to_review(context)[:ANSWERS], change.corrections(data)
    is_new = corrections.labels != data.labelled.labels
    if labels.has_classes:
        wrong = 1 - labels.chances[np.arange(len(is_new)), corrections.labels]
    else:
        wrong = np.where(is_new, 1 - labels.wrong, labels.wrong)
    more = float(wrong[rows][corrections.kept[rows]].sum())
    if more < 1:
        return ""
    text = f"{len(rows)} answers in the review would correct about {more:.0f} more label{'s' * (round(more) > 1)}"
    mended = float((labels.wrong - wrong)[~labels.answers.is_decided].sum())
    gain = next((step.gain for step in taken(steps) if step.name == LABELS), None)
    # A squared error falls far from evenly with the labels that are mended.
    if gain is None or not gain.size > 0 or mended < more or not labels.has_classes:
        return f"{text}, and teach the repair which of the others are wrong."
    share = more / mended
    if _leads_with_accuracy(gain) and (points := 100 * share * gain.metrics["gain"]["accuracy"]) >= 0.1:
        return f"{text}. At the rate so far, that adds {points:.1f} points of accuracy."
    if share * gain.size > abs(gain.after if gain.scale.rises_with_harm else 1 - gain.after) / 2:
        return f"{text}."  # So near to perfect, the rate cannot hold.
    worth = gain.scale.movement(gain.after, gain.after + share * (gain.after - gain.before))
    return f"{text}. At the rate so far, the {gain.scale.title} then {worth}."
