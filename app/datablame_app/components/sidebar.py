"""The open study and the selection, below the list of pages."""

from typing import TYPE_CHECKING

import streamlit as st

from datablame_app import state
from datablame_app.components import text

if TYPE_CHECKING:
    from datablame._service import Opened


def show(opened: "Opened") -> None:
    with st.sidebar:
        st.markdown(text.strong(opened.title))
        st.caption(
            f"Predicts {text.literal(opened.data.label)} from {text.count(len(opened.data.train), 'training row')}"
        )
        if selected := state.selection():
            st.button(
                f"Clear {text.count(len(selected), 'selected row')}",
                icon=":material/deselect:",
                on_click=state.select,
                args=((),),
            )
