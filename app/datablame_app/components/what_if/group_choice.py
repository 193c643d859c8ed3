"""Choosing the training rows that share a value of a column, and saying whether any such group hurts."""

from dataclasses import replace
from typing import Any

import numpy as np
import streamlit as st

from datablame._service import OpenStudy
from datablame.jobs.requests import GroupInfluenceRequest
from datablame.plots import changes
from datablame.plots.style import Array
from datablame_app import view_state
from datablame_app.components.shared import charts, jobs, metric_choice, tables, text, url_choice

_MAX_LISTED_GROUPS = 2000
_COLUMN_HELP = "Such as a source or an annotator. It need not be a feature."


def pick(study: OpenStudy, target: int, gap: dict[str, Any]) -> tuple[Array, str]:
    """Positions of the training rows in the chosen group, and a headline about all the groups.

    `gap` has `targets` and `against`, or nothing.
    """
    target_id = study.targets.id_at(target)
    toolbar = st.container(horizontal=True, vertical_alignment="bottom")
    with toolbar:
        column = url_choice.one_of(
            "Group the rows by", study.columns.for_grouping, name="groups.by", format_func=str, help=_COLUMN_HELP
        )
    chart_slot, options = st.container(), st.container(horizontal=True, vertical_alignment="center")
    with options:
        label = f"Only the effect on row {text.literal(text.short(target_id))}"
        only_target = url_choice.toggle(label, name="groups.for-target", width="stretch")
    if only_target:
        request = GroupInfluenceRequest(by=column, targets=[target_id])
    elif gap:
        request = GroupInfluenceRequest(by=column, measure=metric_choice.current(study), **gap)
    else:
        measure = metric_choice.for_findings(study) or study.definition.metric
        has_figure = measure == "loss" or study.targets.has_figure(measure, study.targets.selection)
        request = GroupInfluenceRequest(by=column, measure=measure if has_figure else "loss")
    estimated = jobs.result(study, replace(request, retrain=False))
    groups = jobs.result_if_ready(study, request) or estimated
    choice, names = f"groups.{column}.value", groups.table.index
    with toolbar:
        value = url_choice.one_of("Try it with", names[:_MAX_LISTED_GROUPS], name=choice)
    with options:
        tables.download(lambda: groups.table, name="groups", warnings=study.warnings)
    with chart_slot:
        charts.pickable(
            changes.group_effects(groups, chosen=value),
            "The effect of dropping each group",
            lambda bar: view_state.update({choice: names[bar]}),
        )
    source = "estimates" if groups.table["retrained"].isna().all() else "real refits"
    notes = [
        f"Bars are {source}, and a group below 0 hurts. Click one to try it.",
        *(one for one in groups.remarks if one.level != "warning"),
    ]
    if len(names) > changes.MAX_GROUPS:
        notes.append(f"Of the {len(names):,} groups, those at both ends are drawn.")
    if groups.whole_classes:
        notes.append("A group that holds a whole class has no bar: dropping it would change the task.")
    text.notices([" ".join(notes), *(remark for remark in groups.remarks if remark.level == "warning")])
    is_unasked_class = value in groups.whole_classes and choice not in view_state.current().choices
    positions = np.flatnonzero((study.columns.groups(column) == value) & (not is_unasked_class))
    return positions, text.with_strong(groups.summary, f"{column} = {names[0]}")
