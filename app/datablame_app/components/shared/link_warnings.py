"""Saying so when a link names something that the study does not have."""

from typing import TYPE_CHECKING

import streamlit as st

from datablame_app import view_state
from datablame_app.components.shared import text

if TYPE_CHECKING:
    from datablame._service import OpenStudy


def show(study: "OpenStudy") -> None:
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
