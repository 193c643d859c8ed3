"""The open study and the selection, below the list of pages."""

from typing import TYPE_CHECKING

import streamlit as st

from datablame_app import view_state
from datablame_app.components import text

if TYPE_CHECKING:
    from datablame._service import OpenStudy


def show(study: "OpenStudy") -> None:
    with st.sidebar:
        st.markdown(text.strong(study.title))
        st.caption(
            f"Predicts {text.literal(study.data.label)} from {text.count(len(study.data.train), 'training row')}"
        )
        if selected := view_state.memory().selected_rows:
            st.button(
                f"Clear {text.count(len(selected), 'selected row')}",
                icon=":material/deselect:",
                on_click=view_state.select,
                args=((),),
            )
