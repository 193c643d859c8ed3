"""Choosing the prediction to explain."""

import numpy as np
import pandas as pd
import streamlit as st

from datablame import _service as service
from datablame_app import state
from datablame_app.components import tables, text


def current(opened: service.Opened) -> int:
    """The target's place. It starts at the worst prediction."""
    position = opened.target_position(state.view("target"))
    return int(opened.worst_targets("")[0]) if position is None else position


def pick(opened: service.Opened) -> int:
    position = current(opened)
    kind = "test" if opened.data.has_test else "training"
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**Click a {kind} row to explain it.** The worst predictions come first.", width="stretch")
        search = st.text_input(
            "Search", placeholder="Search by id or any cell", label_visibility="collapsed", type="search", width=260
        )
        found = opened.worst_targets(search)
        tables.download(lambda: opened.targets(found), "predictions", opened.study.warnings)
    if not len(found):
        st.caption(f"No {kind} row holds {text.strong(search)}.")
        return position

    def choose(chosen: int) -> None:
        state.set_view("target", str(opened.target_id(chosen)))

    tables.pages(
        found[: tables.MAX_SHOWN_ROWS],
        opened.targets,
        f"targets {opened.id} {search}",
        "Predictions, the worst first",
        choose,
        visible=4,
    )
    return position


def above(opened: service.Opened, position: int, rows: pd.DataFrame) -> pd.DataFrame:
    """The target as the first line of a table of rows, so that their cells can be compared."""
    line = opened.data.targets.shown(np.array([position]))
    line = line.rename(columns=lambda name: f"{name} (data)" if f"{name} (data)" in rows else name)
    table = pd.concat([line.reindex(columns=rows.columns).assign(score=np.nan), rows])
    return table.set_axis(["target", *rows.index.to_flat_index()])
