"""Causes and weak slices in full: a bar for each rule, and the rows of the chosen one."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from datablame import UnavailableError
from datablame._service import Causes, OpenStudy
from datablame.jobs.requests import CausesRequest, WeakSlicesRequest
from datablame.pandas_versions import TEXT
from datablame.plots import findings as plots
from datablame.plots.style import Figure
from datablame_app import view_state
from datablame_app.components.shared import charts, jobs, metric_choice, python_snippet, tables, text, url_choice

_INTERVALS = "Lines are 95% intervals, and grey bars are not confirmed. Click a bar to see its rows."


def show_causes(study: OpenStudy, causes: Causes) -> None:
    if causes.listed:
        chosen, side = pick_cause(causes)
        ids = causes.listed[chosen].rows
        with side:
            st.page_link(
                **view_state.link(**what_if_place(study, ids)), label="What if they go?", icon=":material/science:"
            )
        positions = study.data.train.ids.get_indexer(ids)
        tables.paged(f"The {text.count(len(ids), 'training row')}", positions, study.rows, name="cause-rows", visible=8)
    text.remarks([*study.refit_remarks, *causes.remarks])


def pick_cause(causes: Causes) -> tuple[int, Any]:
    """The position of the chosen rule, and the container that tells of it."""
    table = causes.to_frame()
    chosen = _chosen("cause.number", table)
    figure = plots.harm_bars(table, causes.scale, causes.value, chosen=chosen)
    return chosen, _chart_and_sentence(table, figure, chosen, name="causes", choice="cause.number")


def show_weak_slices(study: OpenStudy, measure: str | None) -> None:
    found = jobs.result(study, WeakSlicesRequest(measure=measure))
    slices = found.table
    lines = [f"slices = {python_snippet.call('weak_slices', measure=measure)}"]
    count = int(slices["confirmed"].sum())
    text.headline(
        f"The model is weak on **{text.count(count, 'slice')}** of the test rows."
        if count
        else text.literal(found.summary)
    )
    if len(slices):
        chosen = _chosen("weak.number", slices)
        figure = plots.slice_bars(slices, found.scale, chosen=chosen)
        _chart_and_sentence(slices, figure, chosen, name="weak-slices", choice="weak.number")
        ids = slices["rows"].iloc[chosen]
        st.subheader("Its causes", anchor=False)
        _show_causes_of_slice(study, ids)
        positions = study.data.targets.ids.get_indexer(ids)
        positions = positions[np.argsort(-study.targets.predictions["loss"].to_numpy()[positions], kind="stable")]
        tables.paged("Its test rows, the worst first", positions, study.targets.rows, name="slice-rows", visible=8)
        lines.append(f'study.causes(targets=slices["rows"][{chosen}], measure="loss")')
    text.notices(list(found.remarks))
    python_snippet.show(study, *lines)


def what_if_place(study: OpenStudy, ids: Sequence[Hashable]) -> dict[str, Any]:
    """The arguments of a link to What if, with these training rows selected."""
    selected = study.train_sets.spelling(study.data.train.ids.get_indexer(pd.Index(ids)))
    choices = {"change.action": None, **metric_choice.NO_GAP}
    return {"page": "what_if", "step": "selection", "selected": selected, "choices": choices}


def _show_causes_of_slice(study: OpenStudy, ids: Sequence[Hashable]) -> None:
    """By the loss, which even a slice of one class has."""
    try:
        causes = jobs.result_if_ready(study, CausesRequest(targets=ids, measure="loss"))
    except UnavailableError as reason:
        text.notices([reason])
        return
    if causes is not None:
        if not causes.listed:
            st.markdown(causes.summary)
        show_causes(study, causes)


def _chosen(choice: str, rules: pd.DataFrame) -> int:
    return url_choice.read(choice, {str(number): number for number in range(len(rules))}.__getitem__, 0)


def _chart_and_sentence(rules: pd.DataFrame, figure: Figure, chosen: int, *, name: str, choice: str) -> Any:
    def choose(position: int) -> None:
        view_state.update({"cause.number": None, choice: str(position)})  # Another slice has other causes.

    left, right = st.columns([3, 2], gap="medium")
    with left:
        charts.pickable(figure, f"The {name.replace('-', ' ')}, with their intervals", choose)
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(_INTERVALS)
            tables.download(lambda: rules.astype({"rows": TEXT}), name=name, warnings=view_state.open_study().warnings)
    side = right.container(border=True, key=f"rule-{name}")
    side.markdown(text.with_strong(rules["summary"].iloc[chosen], rules["rule"].iloc[chosen]))
    return side
