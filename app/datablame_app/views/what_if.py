"""What happens if these rows go, or change?"""

from dataclasses import replace

import numpy as np
import streamlit as st

from datablame._service import OpenStudy, groups_of
from datablame.jobs.requests import FewestToFlipRequest, GroupInfluenceRequest
from datablame.plots import changes
from datablame.plots.style import Array
from datablame.results import best_effects
from datablame_app import view_state
from datablame_app.components import (
    charts,
    headlines,
    jobs,
    row_filter,
    tables,
    target_picker,
    text,
    url_choice,
    what_if_outcome,
)

MAX_LISTED_GROUPS = 2000


def rows_of_a_group(study: OpenStudy, target: int) -> tuple[Array, str]:
    """Positions of the training rows in the chosen group, and a headline about all the groups."""
    target_id = study.targets.id_at(target)
    toolbar = st.container(horizontal=True, vertical_alignment="bottom")
    column = toolbar.selectbox(
        "Group the rows by",
        study.columns.for_grouping,
        format_func=str,
        width=260,
        help="Such as a source or an annotator. It need not be a feature.",
    )
    only_target = toolbar.toggle(f"Only the effect on row {text.literal(text.short(target_id))}")
    request = GroupInfluenceRequest(by=column, targets=[target_id] if only_target else None)
    estimated = jobs.result(study, replace(request, retrain=False))
    retrained = jobs.result_if_ready(study, request)
    groups = estimated if retrained is None else retrained
    value = toolbar.selectbox("Try it with", groups.index[:MAX_LISTED_GROUPS], format_func=str, width=220)
    with toolbar:
        tables.download(lambda: groups, name="groups", warnings=groups.attrs["warnings"])
    charts.show(changes.group_effects(groups.assign(effect=best_effects(groups))), "The effect of dropping each group")
    source = "estimates" if groups["retrained"].isna().all() else "real refits"
    text.notices([" ".join([f"Bars are {source}.", *groups.attrs["notes"]])])
    positions = np.flatnonzero(groups_of(study.data.train.table[column]) == value)
    return positions, headlines.groups(groups, study.loss_name)


def rows_that_flip(study: OpenStudy, target: int) -> tuple[Array, str]:
    """Positions of the fewest training rows that flip the prediction or a parameter's sign, and a headline."""
    target_id = study.targets.id_at(target)
    requests = {}
    if study.has_classes:
        requests[f"The prediction for row {target_id}"] = FewestToFlipRequest(target=target_id)
    for name in study.parameter_names:
        requests[f"The sign of {name}"] = FewestToFlipRequest(parameter=name)
    if not requests:
        reason = "This model predicts a number and has no coefficients, so there is nothing to flip."
        st.info(reason, icon=":material/block:")
        st.stop()
    flip = jobs.result(study, requests[st.selectbox("Flip", list(requests), width=380)])
    text.warnings([warning for warning in flip.warnings if warning not in study.warnings])
    return study.data.train.ids.get_indexer(flip.rows), text.literal(flip)


study = view_state.open_study()
jobs.wait_for_model(study)
top = st.container()
target = target_picker.current(study)
ways = {"column": "By a column", "selection": "Selected rows", "filter": "By a filter", "flip": "Fewest rows to flip"}
if study.columns.for_grouping[:1] == [study.data.label]:  # Dropping whole classes is nobody's first question.
    ways["column"] = ways.pop("column")
way = url_choice.pick("Rows", ways)

headline = "Drop or relabel training rows, and see the estimate at once and then the truth."
if way == "column":
    positions, headline = rows_of_a_group(study, target)
elif way == "flip":
    positions, headline = rows_that_flip(study, target)
elif way == "filter":
    with st.container(horizontal=True, vertical_alignment="bottom"):
        positions = row_filter.pick(study.data.train.table, key="filter")
else:
    positions = np.array(view_state.selected_rows(), np.intp)

with top:
    text.headline(headline)
if len(positions):
    all_targets_seen = way == "selection" and view_state.memory().has_explained_slice
    what_if_outcome.show(study, positions, target, all_targets_seen=all_targets_seen)
elif way == "selection":
    st.info("Select rows in a chart on any page, and they show here.", icon=":material/info:")
elif way == "filter":
    st.info("No training row passes this filter yet.", icon=":material/info:")
