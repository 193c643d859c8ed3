"""Choosing the prediction to explain: by pointing, by stepping from the worst, or by searching."""

from collections.abc import Callable
from functools import partial

import numpy as np
import streamlit as st

from datablame._service import OpenStudy
from datablame.plots import performance
from datablame.plots.row_scatter import RowChart
from datablame.plots.style import Array, Figure
from datablame_app import view_state
from datablame_app.components.shared import charts, tables, text

_CHART_HEIGHT = 250
_SMALL_HEIGHT = 200


def current(study: OpenStudy) -> int:
    """The target's position. It starts at the worst prediction."""
    position = study.targets.position_of(view_state.current().target)
    return int(study.targets.worst_first()[0]) if position is None else position


def choose(study: OpenStudy, position: int) -> None:
    view_state.update(target=str(study.targets.id_at(position)), row=None)


def steps(study: OpenStudy, target: int) -> None:
    """Buttons for the next worse and the next better prediction, and a search of all the targets."""
    order = study.targets.worst_first()
    rank = int(np.flatnonzero(order == target)[0])
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", wrap=False):
        for label, icon, other in (("Worse", "chevron_left", rank - 1), ("Next", "chevron_right", rank + 1)):
            st.button(
                label,
                key=f"{label.lower()}-target",
                icon=f":material/{icon}:",
                icon_position="left" if other < rank else "right",
                size="small",
                disabled=not 0 <= other < len(order),
                on_click=choose,
                args=(study, int(order[other % len(order)])),
            )
        st.caption(f"{rank + 1:,} of {len(order):,}, worst first")
        finder = st.popover("Find", icon=":material/search:", size="small", key=f"find {target}", on_change="rerun")
    if finder.open:
        with finder, st.container(width=660):
            _search(study)


def pointer(study: OpenStudy, target: int) -> None:
    if study.writes_texts:
        return
    st.caption(f"Click a {'cell for its worst' if study.has_classes else 'point for its'} prediction.")
    chart(study, np.arange(len(study.data.targets)), np.array([target]), lambda picked: choose(study, picked[0]))


def chart(
    study: OpenStudy, drawn: Array, marked: Array, on_pick: Callable[[Array], None], *, takes_box: bool = False
) -> None:
    """The confusion matrix, or predicted against actual. All are positions of targets, and `on_pick` gets some."""
    predictions, lines = study.targets.predictions.iloc[drawn], np.flatnonzero(np.isin(drawn, marked)).tolist()
    if study.has_classes:
        height = _SMALL_HEIGHT if len(study.data.classes) <= 3 else _CHART_HEIGHT
        figures: dict[frozenset[int], Figure] = view_state.cached("confusion matrices", len(drawn), dict)
        if (cells := frozenset(study.targets.cells[marked].tolist())) not in figures:
            figures[cells] = performance.confusion_matrix(predictions, lines, height)
        figure = figures[cells]
    else:
        figure = performance.predicted_against_label(predictions, lines, _CHART_HEIGHT)
        if takes_box:
            figure.update_layout(dragmode="select", selectdirection="d")
    alt = "Predictions against labels"
    if not figure.layout.dragmode:
        charts.pickable(figure, alt, lambda line: on_pick(drawn[[line]]))
    else:
        points = RowChart(figure, predictions["predicted"].to_numpy(), predictions["label"].to_numpy())
        charts.selectable(points, alt, lambda picked: on_pick(drawn[picked]) if len(picked) else None)


def _search(study: OpenStudy) -> None:
    targets = study.targets
    with st.container(horizontal=True, vertical_alignment="center"):
        search = st.text_input(
            "Search", placeholder="Search by id or any cell", label_visibility="collapsed", type="search"
        )
        matches = targets.worst_first(search)
        tables.download(lambda: targets.rows(matches), name="predictions", warnings=study.warnings)
    if not len(matches):
        st.caption(f"No {targets.kind} row holds {text.strong(search)}.")
        return
    st.caption(f"Click a {targets.kind} row to explain it. The worst predictions come first.")
    tables.pages(
        matches[: tables.MAX_SHOWN_ROWS],
        targets.rows,
        key=f"targets {study.id} {search}",
        alt="Predictions, the worst first",
        on_pick=partial(choose, study),
        visible=5,
    )
