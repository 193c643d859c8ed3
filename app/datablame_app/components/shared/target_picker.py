"""Choosing the prediction to explain: by pointing, by stepping through its peers, or by searching."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import streamlit as st

from datablame._service import OpenStudy
from datablame.plots import performance
from datablame.plots.row_scatter import RowChart
from datablame.plots.style import Array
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
    """Buttons for the previous and the next of the target's peers, and a search of all the targets."""
    peers = study.targets.peers(target)
    rank = int(np.flatnonzero(peers == target)[0])
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", wrap=False):
        for label, icon, other in (("Worse", "chevron_left", rank - 1), ("Next", "chevron_right", rank + 1)):
            st.button(
                label,
                key=f"{label.lower()}-target",
                icon=f":material/{icon}:",
                icon_position="left" if other < rank else "right",
                size="small",
                disabled=not 0 <= other < len(peers),
                on_click=choose,
                args=(study, int(peers[other % len(peers)])),
            )
        st.caption(f"{rank + 1:,} of {len(peers):,}{' in its cell' if study.has_classes else ''}")
        finder = st.popover("Find", icon=":material/search:", size="small", key=f"find {target}", on_change="rerun")
    if finder.open:
        with finder, st.container(width=660):
            _search(study)


def pointer(study: OpenStudy, target: int) -> None:
    if study.writes_texts:
        return
    st.caption(f"Click a {'cell for its worst' if study.has_classes else 'point for its'} prediction.")
    chart(study, [target], lambda positions: choose(study, positions[0]))


def chart(
    study: OpenStudy, marked: Sequence[int] | Array, on_pick: Callable[[Array], None], *, takes_box: bool = False
) -> None:
    """The confusion matrix, or predicted against actual. `on_pick` gets positions of targets, and at least one."""
    predictions = study.targets.predictions
    if study.has_classes:
        height = _SMALL_HEIGHT if len(study.data.classes) <= 3 else _CHART_HEIGHT
        draw = partial(performance.confusion_matrix, predictions, list(marked), height)
        figure = view_state.cached("confusion matrix", set(study.targets.cells[marked].tolist()), draw)
    else:
        figure = performance.predicted_against_label(predictions, list(marked), _CHART_HEIGHT)
    alt = "Predictions against labels"
    if study.has_classes or not takes_box:
        charts.pickable(figure, alt, lambda position: on_pick(np.array([position])))
    else:
        figure.update_layout(dragmode="select", selectdirection="d")
        points = RowChart(figure, predictions["predicted"].to_numpy(), predictions["label"].to_numpy())
        charts.selectable(points, alt, lambda positions: on_pick(positions) if len(positions) else None)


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
