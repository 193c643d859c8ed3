"""The open study and the selection, below the list of pages."""

from typing import TYPE_CHECKING

import streamlit as st

from datablame_app import view_state
from datablame_app.components.shared import metric_choice, text

if TYPE_CHECKING:
    from datablame._service import OpenStudy


def show_study(study: "OpenStudy") -> None:
    with st.sidebar.container(key="study", gap="xsmall"):
        st.markdown(f"**{text.literal(text.short(study.title, 150))}**")
        st.caption(
            f"Predicts {text.literal(study.data.label)} from {text.count(len(study.data.train), 'training row')}"
        )
        metric_choice.show(study)
        if selected := view_state.selected_rows():
            st.button(
                f"Clear {text.count(len(selected), 'selected row')}",
                icon=":material/deselect:",
                size="small",
                on_click=view_state.select,
                args=((),),
            )
