"""Choosing the prediction to explain."""

import streamlit as st

from datablame._service import OpenStudy
from datablame_app import view_state
from datablame_app.components import tables, text


def current(study: OpenStudy) -> int:
    """The target's position. It starts at the worst prediction."""
    position = study.targets.position_of(view_state.current().target)
    return int(study.targets.worst_first()[0]) if position is None else position


def pick(study: OpenStudy) -> int:
    """Show the targets as a table to search and click, and return the current one's position."""
    targets = study.targets
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**Click a {targets.kind} row to explain it.** The worst predictions come first.", width="stretch")
        search = st.text_input(
            "Search", placeholder="Search by id or any cell", label_visibility="collapsed", type="search", width=260
        )
        matches = targets.worst_first(search)
        tables.download(lambda: targets.rows(matches), name="predictions", warnings=study.warnings)
    if len(matches):
        tables.pages(
            matches[: tables.MAX_SHOWN_ROWS],
            targets.rows,
            key=f"targets {study.id} {search}",
            alt="Predictions, the worst first",
            on_pick=lambda position: view_state.update(target=str(targets.id_at(position))),
            visible=4,
        )
    else:
        st.caption(f"No {targets.kind} row holds {text.strong(search)}.")
    return current(study)
