"""Showing figures. Where the points are training rows, selecting some shows them, on every page."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import streamlit as st

from datablame._service import OpenStudy
from datablame.plots import style
from datablame.plots.row_scatter import ChartRows, RowChart, custom_data
from datablame.plots.style import Array, Figure
from datablame_app import view_state
from datablame_app.components.shared import tables, text

T = TypeVar("T")
SELECTION_HINT = "Click a point or drag a box to select rows. The selection follows you to the other pages."
_NO_TOOLBAR = {"displayModeBar": False}
style.use_bare_template()


def live(figure: Figure, alt: str, *, key: str) -> None:
    """A picture of a running job. It is redrawn too often to be pointed at, so it does not invite that."""
    st.plotly_chart(figure, key=key, alt=alt, config={"staticPlot": True})


def plain(figure: Figure, alt: str) -> None:
    """A chart whose marks stand for no rows."""
    st.plotly_chart(figure, key=alt, alt=alt, config=_NO_TOOLBAR)


def clickable(figure: Figure, alt: str, on_select: Callable[[Any], None]) -> None:
    """`on_select` gets Streamlit's selection, which has `points` and `box`."""
    key = view_state.chart_key(alt)

    def handle_selection() -> None:
        if key == view_state.chart_key(alt):  # A timer's request can repeat a click that has been handled.
            view_state.reset_charts()
            on_select(view_state.widget_value(key).selection)

    # Streamlit would set the mode, and copy the data, once the chart is drawn. Either has Plotly draw it all again.
    figure.update_layout(clickmode="event" if figure.layout.dragmode else "event+select", datarevision=1)
    st.plotly_chart(
        figure,
        key=key,
        alt=alt,
        on_select=handle_selection,
        selection_mode=("points", "box") if figure.layout.dragmode else "points",
        config=_NO_TOOLBAR,
    )


def pickable(figure: Figure, alt: str, on_pick: Callable[[int], None]) -> None:
    """A chart whose marks each carry one number, which a click hands to `on_pick`."""

    def pick(selection: Any) -> None:
        values = [value for point in selection["points"] for value in custom_data(point)]
        if values:
            on_pick(int(values[0]))

    clickable(figure, alt, pick)


def selectable(chart: RowChart, alt: str, on_select: Callable[[Array], None] = view_state.select) -> None:
    """A chart in which a click or a box selects rows. They are training rows, unless `on_select` takes others."""
    clickable(chart.figure, alt, lambda selection: on_select(chart.positions_in(selection["box"], selection["points"])))


def kept(name: str, draw: Callable[[], T], *inputs: object) -> T:
    """A chart is slow to make, so it serves until its inputs or the selected rows change."""
    return view_state.cached(f"chart of {name}", (*inputs, view_state.current().selected), draw)


def rows_of(study: OpenStudy) -> ChartRows:
    return ChartRows(study.cells, view_state.selected_rows())


def selected_rows(
    study: OpenStudy, findings: Mapping[str, Any], warnings: Sequence[str] | None = None, **options: Any
) -> None:
    """A table of the selected rows, if any, by the size of the first finding. `warnings` default to the study's.

    `options` are those of `tables.paged`. The table's place is always taken, so that what follows keeps its state.
    """
    place, positions = st.empty(), np.array(view_state.selected_rows(), dtype=np.intp)
    if not len(positions):
        return
    first_finding = np.asarray(next(iter(findings.values())))
    with place.container():
        tables.paged(
            text.count(len(positions), "selected row"),
            positions[np.argsort(-np.abs(first_finding[positions]), kind="stable")],
            partial(study.rows, **findings),
            name="selected-rows",
            warnings=study.warnings if warnings is None else warnings,
            **options,
        )
