"""What happens if these rows go, or change?"""

import numpy as np
import streamlit as st

from datablame._service import OpenStudy
from datablame.jobs.requests import FewestToFlipRequest
from datablame.plots import changes
from datablame.plots.style import Array
from datablame_app import view_state
from datablame_app.components import (
    charts,
    gain,
    group_choice,
    jobs,
    row_filter,
    target_picker,
    text,
    url_choice,
    what_if_outcome,
)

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


def show_moved_targets(study: OpenStudy, trial: what_if_outcome.Trial, target: int) -> None:
    def choose_target(position: int) -> None:
        view_state.update(target=str(study.targets.id_at(position)))

    if trial.outcome is not None:
        figure = changes.before_and_after(trial.outcome, target=target)
        charts.pickable(figure, "Each target's error before and after", choose_target)
        st.caption(f"Each point is a {study.targets.kind} row. Click one to follow it.")


study = view_state.open_study()
jobs.wait_for_model(study)
top = st.container()
target = target_picker.current(study)
ways = {"column": "By a column", "selection": "Selected rows", "filter": "By a filter", "flip": "Fewest rows to flip"}
if study.columns.for_grouping[:1] == [study.data.label]:  # Dropping whole classes is nobody's first question.
    ways["column"] = ways.pop("column")
way = url_choice.pick("Rows", ways)

left, right = st.columns([5, 4], gap="medium")
headline = None
with left:
    if way == "column":
        positions, headline = group_choice.pick(study, target)
    elif way == "flip":
        positions, headline = rows_that_flip(study, target)
    elif way == "filter":
        with st.container(horizontal=True, vertical_alignment="bottom"):
            positions = row_filter.pick(study.data.train.table, key="filter")
    else:
        positions = np.array(view_state.selected_rows(), np.intp)

if len(positions):
    with right.container(border=True, key="verdict"):
        trial = what_if_outcome.show_verdict(study, positions, target)
    if way != "column":
        with left:
            show_moved_targets(study, trial, target)
    if (headline is None or "against" in trial.arguments) and trial.gain is not None:
        is_loss, are_dropped = trial.is_of_loss, "drop" in trial.arguments
        headline = gain.headline(trial.gain, row_count=len(positions), are_dropped=are_dropped, is_loss=is_loss)
    what_if_outcome.show_details(study, trial)
elif way in NO_ROWS:
    st.info(NO_ROWS[way], icon=":material/info:")
with top:
    text.headline(headline or INVITATION)
