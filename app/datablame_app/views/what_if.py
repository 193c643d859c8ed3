"""What happens if these rows go, or change?"""

from typing import Any

import numpy as np
import streamlit as st

from datablame._service import DIAGNOSES, OpenStudy, in_words, to_arguments
from datablame.jobs.requests import FewestToFlipRequest, FindingRequest
from datablame.plots import changes
from datablame.plots.style import Array
from datablame_app import view_state
from datablame_app.components.shared import (
    charts,
    gain,
    jobs,
    metric_choice,
    row_filter,
    target_picker,
    text,
    url_choice,
)
from datablame_app.components.what_if import group_choice, what_if_outcome

INVITATION = "Drop or relabel training rows, and see the estimate at once and then the truth."
NO_ROWS = {
    "selection": "Select rows in a chart on any page, and they show here.",
    "filter": "No training row passes this filter yet.",
}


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
    kind = url_choice.one_of("Finding", DIAGNOSES, name="finding.kind", format_func=lambda kind: DIAGNOSES[kind].title)
    request = FindingRequest(kind=kind, measure=metric_choice.for_findings(study))
    finding = jobs.result(study, view_state.review(study).so_far(request))
    st.markdown(text.with_strong(finding.summary, finding.subject))
    if not finding.proposals:
        return {}, ""
    change = finding.proposals[0].change
    return to_arguments(study.data, change), in_words(change)


def show_moved_targets(study: OpenStudy, trial: what_if_outcome.Trial, target: int) -> None:
    def choose_target(position: int) -> None:
        view_state.update(target=str(study.targets.id_at(position)))

    if trial.outcome is not None:
        figure = changes.before_and_after(trial.outcome.table, target=target)
        charts.pickable(figure, "Each target's loss before and after", choose_target)
        st.caption(f"Each point is a {study.targets.kind} row. Click one to follow it.")


study = view_state.open_study()
jobs.wait_for_model(study)
top = st.container()
target = target_picker.current(study)
ways = {"column": "By a column", "selection": "Selected rows", "filter": "By a filter", "flip": "Fewest rows to flip"}
if study.columns.for_grouping[:1] == [study.data.label]:  # Dropping whole classes is nobody's first question.
    ways["column"] = ways.pop("column")
way = url_choice.pick("Rows", ways | {"finding": "A finding"})

left, right = st.columns([5, 4], gap="medium")
headline, positions = None, np.array([], np.intp)
change: dict[str, Any] = {}
gap = {} if way == "finding" else metric_choice.gap(study)
with left:
    if way == "finding":
        metric_choice.decline_gap(study, "A finding does")
        change, words = proposed_change(study)
    elif way == "column":
        metric_choice.decline_gap(study, "Unlike the verdict, the bars do")
        positions, headline = group_choice.pick(study, target)
    elif way == "flip":
        positions, headline = rows_that_flip(study, target)
    elif way == "filter":
        with st.container(horizontal=True, vertical_alignment="bottom"):
            positions = row_filter.pick(study.data.train.table, key="filter")
    else:
        positions = np.array(view_state.selected_rows(), np.intp)

if len(positions) or change:
    with right.container(border=True, key="verdict"):
        if change:
            st.markdown(f"**{text.literal(words)}**")
            subject = "This change"
        else:
            change = what_if_outcome.pick_change(study, positions)
            subject = f"{'Dropping' if 'drop' in change else 'Relabelling'} {text.count(len(positions), 'row')}"
        trial = what_if_outcome.show_verdict(study, change, target, gap)
    if way != "column":
        with left:
            show_moved_targets(study, trial, target)
    if (headline is None or "against" in trial.arguments) and trial.gain is not None:
        headline = gain.headline(trial.gain, subject)
    what_if_outcome.show_details(study, trial)
elif way in NO_ROWS:
    st.info(NO_ROWS[way], icon=":material/info:")
with top:
    text.headline(headline or INVITATION)
