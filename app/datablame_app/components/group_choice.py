"""Choosing the training rows that share a value of a column, and saying whether any such group hurts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import streamlit as st

from datablame import Gain
from datablame._service import OpenStudy
from datablame.jobs.requests import GroupInfluenceRequest
from datablame.plots import changes
from datablame.plots.style import Array
from datablame.results import best_effects
from datablame_app import view_state
from datablame_app.components import charts, jobs, metric_choice, shares, tables, text, url_choice, what_if_outcome
from datablame_app.components.gain import movement

_MAX_LISTED_GROUPS = 2000
_COLUMN_HELP = "Such as a source or an annotator. It need not be a feature."


def pick(study: OpenStudy, target: int) -> tuple[Array, str]:
    """Positions of the training rows in the chosen group, and a headline about all the groups."""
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
    measure = "loss" if only_target else metric_choice.for_findings(study) or study.definition.metric
    measure = measure if measure == "loss" or study.targets.has_figure(measure, study.targets.selection) else "loss"
    request = GroupInfluenceRequest(by=column, targets=[target_id] if only_target else None, measure=measure)
    estimated = jobs.result(study, replace(request, retrain=False))
    retrained = jobs.result_if_ready(study, request)
    groups = estimated if retrained is None else retrained
    choice = f"groups.{column}.value"
    with toolbar:
        value = url_choice.one_of("Try it with", groups.index[:_MAX_LISTED_GROUPS], name=choice)
    with options:
        tables.download(lambda: groups, name="groups", warnings=groups.attrs["warnings"])

    group_of_row = study.columns.groups(column)
    candidate = _candidate(groups)
    if groups.attrs["stand_out"] and not groups.attrs["is_trusted"]:
        has_finding, headline = True, _finding_of_the_audit(groups)
    elif candidate is None:
        has_finding, headline = False, _no_finding(groups)
    elif only_target:
        has_finding, headline = True, _finding_for_target(groups, target_id)
    else:
        gain = what_if_outcome.gain_of_dropping(study, np.flatnonzero(group_of_row == candidate), measure)
        has_finding = gain is None or _holds_up(gain, groups)
        headline = _finding(groups, gain) if has_finding else _refuted_finding(groups)
    with chart_slot:
        figure = changes.group_effects(groups, best_effects(groups), chosen=value, has_finding=has_finding)
        charts.pickable(
            figure, "The effect of dropping each group", lambda bar: view_state.update({choice: groups.index[bar]})
        )
    _show_notes(groups)
    is_unasked_class = value in groups.attrs["whole_classes"] and choice not in view_state.current().choices
    return np.flatnonzero((group_of_row == value) & (not is_unasked_class)), headline


def _show_notes(groups: pd.DataFrame) -> None:
    source = "estimates" if groups["retrained"].isna().all() else "real refits"
    notes = [f"Bars are {source}. Click one to try it.", *groups.attrs["notes"]]
    if len(groups) > changes.MAX_GROUPS:
        notes.append(f"Of the {len(groups):,} groups, those at both ends are drawn.")
    if groups.attrs["whole_classes"]:
        notes.append("A group that holds a whole class has no bar: dropping it would change the task.")
    text.notices([" ".join(notes)])
    if not groups.attrs["is_trusted"]:
        text.notices([warning for warning in groups.attrs["warnings"] if "trusted test set" in warning])


def _candidate(groups: pd.DataFrame) -> str | None:
    """The most harmful group, if it can be dropped and that would matter."""
    name = str(groups.index[0])
    can_be_dropped = name not in groups.attrs["whole_classes"] and groups[["newton", "retrained"]].iloc[0].notna().any()
    matters = -best_effects(groups).iloc[0] > _least_gain(groups)
    return name if can_be_dropped and matters else None


def _least_gain(groups: pd.DataFrame) -> float:
    """A share of the metric's distance from 0 or from 1, whichever is nearer."""
    value = abs(groups.attrs["value"])
    distance: float = value if groups.attrs["is_loss"] or value > 1 else min(value, 1 - value)
    return shares.WORTH_A_HEADLINE * distance


def _finding_of_the_audit(groups: pd.DataFrame) -> str:
    name = groups.attrs["stand_out"][0]
    others = groups.drop(index=name)
    usual = np.average(others["flagged"], weights=others["rows"])
    return (
        f"The rows where {text.strong(groups.index.name)} is {text.strong(name)} stand out: "
        f"**{groups.at[name, 'flagged']:.0%}** of their labels are flagged, against {usual:.1%} of the others."
    )


def _no_finding(groups: pd.DataFrame) -> str:
    column, whole_classes = text.strong(groups.index.name), groups.attrs["whole_classes"]
    if len(whole_classes) == len(groups):
        return f"Each value of {column} holds a whole class, so dropping one would change the task and mend nothing."
    if not groups.attrs["is_loss"]:
        return f"No value of {column} hurts the model's {groups.attrs['metric']}."
    return (
        f"No value of {column} hurts the model: dropping one would not lower its error by even "
        f"{shares.WORTH_A_HEADLINE:.0%}{', short of dropping a whole class' if whole_classes else ''}."
    )


def _finding_for_target(groups: pd.DataFrame, target_id: object) -> str:
    loss = groups.attrs["loss"]
    change = shares.movement(loss, max(loss + best_effects(groups).iloc[0], 0), bold=True)
    basis = ", by the estimate" if np.isnan(groups["retrained"].iloc[0]) else ""
    return (
        f"The {_rows_of_first(groups)} hurt row {text.strong(target_id)} most: without them, its error "
        f"{change}{basis}. Other rows may pay for that."
    )


def _holds_up(gain: Gain, groups: pd.DataFrame) -> bool:
    """Among many groups one always seems to hurt, so the test rows that did not pick it have the last word."""
    return gain.low > 0 and abs(gain.before - gain.after) > _least_gain(groups)


def _refuted_finding(groups: pd.DataFrame) -> str:
    return (
        f"No value of {text.strong(groups.index.name)} clearly hurts the model: dropping the likeliest, "
        f"{text.strong(groups.index[0])}, brings no clear gain."
    )


def _finding(groups: pd.DataFrame, gain: Gain | None) -> str:
    rows = _rows_of_first(groups)
    if gain is None and not groups.attrs["is_loss"]:
        return f"The {rows} may hurt the {groups.attrs['metric']}. No fair test has confirmed that yet."
    if gain is None:
        share = shares.size(min(-best_effects(groups).iloc[0] / groups.attrs["loss"], 1))
        return f"The {rows} may hurt, by about {share} of the model's error. No fair test has confirmed that yet."
    verb = "seem to hurt" if gain.optimistic else "hurt"
    change = movement(gain, is_loss=groups.attrs["is_loss"], bold=True)
    return f"The {rows} {verb} most: without them, the model's {change}."


def _rows_of_first(groups: pd.DataFrame) -> str:
    rows = text.count(int(groups["rows"].iloc[0]), "row")
    return f"{rows} where {text.strong(groups.index.name)} is {text.strong(groups.index[0])}"
