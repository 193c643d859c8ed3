"""The open study in the frame of every page: its name and selection, and what a link names that it does not have."""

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


if TYPE_CHECKING:
    from datablame._service import OpenStudy


def show_link_warnings(study: "OpenStudy") -> None:
    from datablame._service import ESTIMATORS

    view = view_state.current()
    faults = {}
    if view.target is not None and study.targets.position_of(view.target) is None:
        missing = f"{study.targets.kind} row {text.strong(view.target)}"
        faults["target"] = f"This study has no {missing}, so the worst prediction is shown in its place."
    if view.row is not None and study.position_of(view.row) is None:
        faults["row"] = f"This study has no training row {text.strong(view.row)}."
    if study.train_sets.positions(view.selected) is None:
        faults["selected"] = "The rows that this link selects are not known here, so none is selected."
    for field, method in (("method", view.method), ("self_method", view.self_method)):
        if method is not None and method not in ESTIMATORS:
            faults[field] = f"There is no estimator {text.strong(method)}, so the recommended one is used."
    if faults:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.warning(" ".join(faults.values()), icon=":material/link_off:")
            st.button("Dismiss", type="tertiary", on_click=view_state.update, kwargs=dict.fromkeys(faults))
