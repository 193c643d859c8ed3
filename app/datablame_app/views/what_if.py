"""What happens if these rows go, or change?"""

from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from datablame import wording
from datablame._service import DIAGNOSES, OpenStudy, in_words, to_arguments
from datablame.jobs.requests import FewestToFlipRequest, FindingRequest
from datablame.plots.style import Array
from datablame_app import view_state
from datablame_app.components.shared import (
    jobs,
    metric_choice,
    python_snippet,
    row_filter,
    tables,
    target_picker,
    text,
    url_choice,
)
from datablame_app.components.what_if import group_choice, moved_targets, verdict

INVITATION = "Drop or relabel training rows, and see the estimate at once and then the truth."
ACTIONS = {"drop": "were dropped", "relabel": "were relabelled"}
WAYS = {
    "column": "By a column",
    "selection": "Selected rows",
    "filter": "By a filter",
    "flip": "Fewest rows to flip",
    "finding": "A finding",
}
NO_ROWS = {
    "selection": "Select rows in a chart on any page, and they show here.",
    "filter": "No training row passes this filter yet.",
}


def first_way(study: OpenStudy) -> str:
    """One that has something to show. Dropping whole classes is nobody's first question."""
    if study.columns.for_grouping[:1] != [study.data.label]:
        return "column"
    return "selection" if view_state.selected_rows() or study.writes_texts else "finding"


def rows_that_flip(study: OpenStudy, target: int) -> tuple[Array, str]:
    """Positions of the fewest training rows that flip the prediction or a parameter's sign, and a headline."""
    target_id = study.targets.id_at(target)
    requests = {}
    if study.has_classes:
        requests["prediction"] = FewestToFlipRequest(target=target_id)
    for name in study.parameter_names:
        requests[f"sign of {name}"] = FewestToFlipRequest(parameter=name)
    if not requests:
        return np.array([], np.intp), "This model predicts a number and has no coefficients, so nothing can flip."

    def title(key: str) -> str:
        return f"The prediction for row {target_id}" if key == "prediction" else f"The {key}"

    flip = jobs.result(study, requests[url_choice.one_of("Flip", requests, name="flip.what", format_func=title)])
    text.warnings([warning for warning in flip.warnings if warning not in study.warnings])
    return study.data.train.ids.get_indexer(flip.rows), text.literal(flip)


def proposed_change(study: OpenStudy) -> tuple[dict[str, Any], str]:
    """The change that one of the overview's findings proposes, as arguments of `what_if` and in words."""
    titles = {kind: diagnosis.title for kind, diagnosis in DIAGNOSES.items()}
    kind = url_choice.one_of("Finding", titles, name="finding.kind", default="labels", format_func=titles.get)
    request = FindingRequest(kind=kind, measure=metric_choice.for_findings(study))
    finding = jobs.result(study, view_state.review(study).so_far(request))
    st.markdown(text.with_strong(finding.summary, finding.subject))
    if not finding.proposals:
        return {}, ""
    change = finding.proposals[0].change
    return to_arguments(study.data, change), in_words(change)


def pick_change(study: OpenStudy, positions: Array) -> dict[str, Any]:
    """What is to become of these training rows, as arguments of `Study.what_if`."""
    ids = study.data.train.ids[positions].tolist()
    unlabelled: dict[str, Any] = {"label_visibility": "collapsed"}
    st.markdown(f"**What if {text.count(len(positions), 'row')}**", width="content")
    if url_choice.one_of("Change", ACTIONS, name="change.action", format_func=ACTIONS.get, **unlabelled) == "drop":
        return {"drop": ids}
    if study.has_classes:
        classes = study.data.classes.tolist()
        label = url_choice.one_of("New label", classes, name="change.label", format_func=str, **unlabelled)
        return {"relabel": dict.fromkeys(ids, label)}
    median = float(np.median(study.data.train.labels))
    typed = url_choice.number("New label", name="change.label", placeholder=wording.cell(median), **unlabelled)
    return {"relabel": dict.fromkeys(ids, median if typed is None else typed)}


def subject_of(change: dict[str, Any]) -> str:
    """Such as "Dropping 12 rows"."""
    for action, verb in (("drop", "Dropping"), ("relabel", "Relabelling")):
        if list(change) == [action]:
            return f"{verb} {text.count(len(change[action]), 'row')}"
    return "This change"


study = view_state.open_study()
jobs.wait_for_model(study)
top = st.container()
target = target_picker.current(study)
way = url_choice.pick("Rows", WAYS, default=first_way(study))

left, right = st.columns([5, 4], gap="medium")
headline, positions = None, np.array([], np.intp)
change: dict[str, Any] = {}
gap = {} if way == "finding" else metric_choice.gap(study)
with left:
    if way == "finding":
        metric_choice.decline_gap(study, "A finding does")
        change, words = proposed_change(study)
    elif way == "column":
        positions, headline = group_choice.pick(study, target, gap)
    elif way == "flip":
        positions, headline = rows_that_flip(study, target)
    elif way == "filter":
        with st.container(horizontal=True, vertical_alignment="bottom"):
            positions = row_filter.pick(study.data.train.table, key="filter")
    else:
        positions = np.array(view_state.selected_rows(), np.intp)
if not len(positions) and not change:
    with top:
        text.headline(headline or INVITATION)
    if way in NO_ROWS:
        st.info(NO_ROWS[way], icon=":material/info:")
    st.stop()

with right.container(border=True, key="verdict"):
    if change:
        st.markdown(f"**{text.literal(words)}**")
    else:
        with st.container(horizontal=True, vertical_alignment="center"):
            change = pick_change(study, positions)
    arguments = change | {"measure": metric_choice.current(study), **gap}
    ids = pd.Index([*change.get("drop", ()), *change.get("relabel", ())], tupleize_cols=False)
    if (outcome := verdict.show(study, arguments)) is not None:
        st.markdown(moved_targets.in_words(study, outcome.table, target))
        if len(ids):
            verdict.save_button(study, change)
if outcome is not None:
    if way != "column":
        with left:
            moved_targets.show_chart(study, outcome.table, target)
    text.remarks([*study.refit_remarks, *outcome.remarks])
    if outcome.gain is not None:
        moved_targets.show_retrained(study, outcome.table, target)
        if headline is None or (gap and way == "flip"):
            headline = verdict.headline(outcome.gain, subject_of(change))
with top:
    text.headline(headline or INVITATION)
if len(ids):
    changed = study.data.labelled.ids.get_indexer(ids)
    tables.paged("The rows", changed, study.data.labelled.shown, name="changed-rows", visible=6)
python_snippet.show(study, python_snippet.call("what_if", **arguments))
