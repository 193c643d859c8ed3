"""Charts whose points are training rows. Selecting some shows them, on every page."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from datablame import _service as service
from datablame_app import state
from datablame_app.charts.points import Array, Chart
from datablame_app.components import tables, text

HINT = "Click a point or drag a box to select rows. The selection follows you to the other pages."


def plain(figure: go.Figure, alt: str) -> None:
    """A chart whose marks are not training rows."""
    st.plotly_chart(figure, key=alt, alt=alt, config={"displayModeBar": False})


def chart(drawn: Chart, name: str, alt: str) -> None:
    key = f"{name} {state.selections_made()}"

    def selected() -> None:
        chosen = state.widget(key).selection
        state.select(drawn.rows_in(chosen["box"], chosen["points"]))

    st.plotly_chart(
        drawn.figure,
        key=key,
        alt=alt,
        on_select=selected,
        selection_mode=("points", "box"),
        config={"displayModeBar": False},
    )


def rows(opened: service.Opened, findings: dict[str, Any], warnings: list[str]) -> bool:
    """The selected rows, the largest first finding first. Returns whether there are any."""
    positions = np.array(state.selection(), dtype=np.intp)
    if len(positions):
        size = np.abs(np.asarray(next(iter(findings.values())))[positions])

        def table(chosen: Array) -> pd.DataFrame:
            found = opened.rows(chosen, **findings)
            found.attrs["signed"] = "score" in findings
            return found

        tables.paged(
            text.count(len(positions), "selected row"),
            positions[np.argsort(-size, kind="stable")],
            table,
            "selected-rows",
            warnings,
        )
    return bool(len(positions))
