"""A repair in words: what it did and gained, and what a review would add."""

from collections.abc import Sequence

import numpy as np

from datablame.analyses.changes.change import Change, in_words
from datablame.analyses.changes.gain import Gain, least_gain
from datablame.analyses.diagnoses.labels import label_issues, true_labels
from datablame.analyses.overview.repair.steps import DECISIONS, LABELS, Step
from datablame.analyses.overview.repair.trial import taken
from datablame.context.study_context import StudyContext
from datablame.models.capabilities import REFIT
from datablame.wording import Scale, capitalised, counted

_ANSWERS = 100
"""How many further answers the outlook is for."""
_VISIBLE = 0.001
"""The last digit of an accuracy as it is shown."""
_WHY_NOTHING = {
    "switched off": "Every step is switched off.",
    "left out": "No step made the model clearly better.",
    "": "Nothing was found to mend.",
}


def judges(context: StudyContext, gain: Gain | None, *, is_answered: bool) -> str:
    if gain is None:
        return ""
    kind = "randomly drawn answers" if is_answered else "held-out rows" if context.targets_share_faults else "test rows"
    part = "may have helped to choose" if gain.optimistic else "had no part in choosing"
    rows = f"{gain.rows:,} {kind}" if gain.verdict == "honest" else f"{gain.rows:,} {kind} that {part} this"
    return rows + gain.caveat + ("" if context.model.has(REFIT) else ", for a linear stand-in of your model")


def summary(steps: Sequence[Step], change: Change, gain: Gain | None, judges: str) -> str:
    sentences, title = [in_words(change)], gain and gain.scale.title
    if gain is None:
        only_decided = [step.name for step in taken(steps)] == [DECISIONS]
        consequence = ", so only your decisions are made" if only_decided else ""
        sentences.append(f"There is nothing to judge a repair by{consequence}.")
    elif not taken(steps):
        states = [str(step.state) for step in steps] or [""]
        near = [step for step in steps if step.state == "left out" and step.gain and step.gain.low > 0]
        reasons = [f"The step for {step.title.lower()} is left out: {step.why_left_out}." for step in near]
        sentences += reasons or [words for state, words in _WHY_NOTHING.items() if state in states][:1]
    elif gain.verdict == "honest" and not _matters(gain):
        sentences.append(f"That removes a leak, which hardly moved the {title}.")
    elif gain.verdict == "honest":
        before, after = gain.scale.figures(gain.before, gain.after)
        opening = "A leak flattered the score:" if gain.was_flattered else "Without the leak,"
        sentences.append(f"{opening} on {judges}, the honest {title} is {after}, not {before}.")
    else:
        if leaks := [step.gain for step in taken(steps) if step.gain and _matters(step.gain)]:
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
    """Whether it is the honest score without a leak, and differs from the old one."""
    return gain.verdict == "honest" and abs(gain.size) > least_gain(gain.scale, gain.before)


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
    return capitalised(text)


def outlook(context: StudyContext, steps: Sequence[Step], change: Change) -> str:
    """The labels that the next answers would correct, at the rate at which the relabelling step gained by its own.

    An audit doubts some labels of any table, so nothing is promised unless its range shows that wrong ones are left.
    """
    if context.raw_rows.task == "generation":
        return ""
    labels, data = true_labels.estimate(context), context.raw_rows
    rows, corrections = label_issues.to_review(context)[:_ANSWERS], change.corrections(data)
    is_new = corrections.labels != data.labelled.labels
    if labels.has_classes:
        wrong = 1 - labels.chances[np.arange(len(is_new)), corrections.labels]
    else:
        wrong = np.where(is_new, 1 - labels.wrong, labels.wrong)
    more = float(wrong[rows][corrections.kept[rows]].sum())
    if more < 1 or label_issues.issues(context).count.low <= round(labels.wrong[labels.is_known].sum()):
        return ""
    text = f"{len(rows)} answers in the review would correct about {counted(round(more), 'more label')}"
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
