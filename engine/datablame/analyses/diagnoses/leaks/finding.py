"""Leaks as a finding: test rows that the model was trained on, and columns that give the label away."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from datablame.analyses.changes import judge
from datablame.analyses.changes.change import Drop, DropColumns
from datablame.analyses.diagnoses.finding import (
    COLUMNS_PAGE,
    Diagnosis,
    Finding,
    Link,
    Proposal,
    counts,
    with_and_without,
)
from datablame.analyses.diagnoses.leaks import score
from datablame.context import measures
from datablame.context.study_context import StudyContext
from datablame.metrics.protocol import sign
from datablame.metrics.slices import Sliced
from datablame.numerics.arrays import Array


def find(context: StudyContext, metric: Sliced) -> Finding:
    data = context.raw_rows
    leaking = judge.leaking_sets(context)
    parts = [
        _of_columns(context, metric, leaking) if leaking else None,
        None if leaking or data.leaked is not None else score.question(context, metric),
        _of_copies(context, metric) if len(data.copies) else None,
    ]
    found = [part for part in parts if part is not None]
    if not found:
        rows = "No test row has leaked into the training rows, and no" if data.has_test else "No"
        return Finding(state="clear", summary=f"{rows} column gives the label away, alone or with a few others.")
    return replace(
        found[0],
        summary=" ".join(part.summary for part in found),
        rows=[row for part in found for row in part.rows],
        columns=[name for part in found for name in part.columns],
        links=[link for part in found for link in part.links],
        proposals=[proposal for part in found for proposal in part.proposals],
    )


def _of_columns(context: StudyContext, metric: Sliced, leaking: list[list[Hashable]]) -> Finding:
    """No figure of such a model can be believed, so nothing costs more."""
    names = [name for columns in leaking for name in columns]
    if len(names) == 1:
        lead = f"The column {score.in_words(names)} gives the label away."
    else:
        how = "together" if len(leaking) == 1 else "each" if len(leaking) == len(names) else "between them"
        lead = f"The columns {score.in_words(names)} {how} give the label away."
    gain = judge.tried(context, DropColumns(names), metric)
    finding = Finding(
        state="fault",
        summary=lead,
        lead=lead,
        subject=score.in_words(names),
        cost=np.inf,
        badge="flatters the score",
        columns=names,
        links=[COLUMNS_PAGE],
        proposals=[Proposal(DropColumns(names), lead, gain, question=_doubt(context, leaking))],
        explains=frozenset({"slices", "rows"}),  # What error is left to them is rounding.
    )
    if gain is None:
        return finding
    flattered, honest = gain.scale.figures(gain.before, gain.after)
    summary = f"{lead} Without {'it' if len(names) == 1 else 'them'}, the honest test {gain.scale.title} is {honest}"
    return replace(finding, summary=f"{summary}, not {flattered}.", bars=score.bars(gain, names))


def _doubt(context: StudyContext, leaking: list[list[Hashable]]) -> str:
    """Honest measurements can tell classes apart without fail. Only a formula, or the classes renamed, is plain."""
    data, names = context.raw_rows, [name for columns in leaking for name in columns]
    is_renamed = len(names) == len(leaking) and (data.labelled.features[names].nunique() <= len(data.classes)).all()
    if is_renamed or not len(data.classes):
        return ""
    return f"{'Is' if len(names) == 1 else 'Are'} {score.in_words(names)} known before the label is?"


def _of_copies(context: StudyContext, metric: Sliced) -> Finding:
    """Copies that the model was fitted without flatter nothing, so they are no fault."""
    data, positions = context.raw_rows, np.unique(context.raw_rows.copies[:, 0])
    count, size = len(np.unique(data.copies[:, 1])), len(data.targets)
    verb = "have" if count > 1 else "has"
    lead = f"{count:,} of the {size:,} test rows {verb} a copy or a near copy in the training data."
    gain, cost, effect = None, np.nan, "The model was fitted without those copies."
    if data.leaked is not None:
        gain = judge.tried(context, Drop(positions), metric)
        if gain is not None:
            cost, effect = max(-gain.size, 0), f"Without those copies, the test {gain.movement}."
        else:
            cost, effect = _on_the_others(context, metric, data.leaked)
    return Finding(
        state="observation" if data.leaked is None else "fault",
        summary=f"{lead} {effect}",
        lead=lead,
        cost=cost,
        rows=data.labelled.ids[positions].tolist(),
        bars=counts(("with a copy", count), ("other test rows", size - count)),
        links=[Link("See the copies", "labels", "copies")],
        proposals=[Proposal(Drop(positions), lead, gain, is_backed=not context.targets_share_faults)],
    )


def _on_the_others(context: StudyContext, metric: Sliced, leaked: Array) -> tuple[float, str]:
    """The flattery of a model that cannot be fitted again, going by the test rows that it has not seen."""
    whole, rest = with_and_without(context, metric, leaked)
    if np.isnan(rest):
        return np.inf, "So the test metrics say little of new data."
    scale, cost = measures.scale_of(context, metric), max(sign(metric) * (whole - rest), 0)
    flattered, honest = scale.figures(whole, rest)
    return cost, f"The test {scale.title} is {flattered} with those rows, and {honest} on the others."


DIAGNOSIS = Diagnosis("leaks", "Leaks", "leaks", find)
