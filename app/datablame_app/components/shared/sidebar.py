"""The frame of every page: the pages, the open study with its question, and what a link names that it does not have."""

from typing import TYPE_CHECKING

import streamlit as st

from datablame_app import view_state
from datablame_app.components.shared import metric_choice, text
from datablame_app.view import Choices

if TYPE_CHECKING:
    from datablame._service import OpenStudy


def show_pages() -> None:
    """Streamlit's own list would empty the URL. Each of these links carries the whole view."""
    view_state.slots()["pages"] = st.sidebar.container(key="pages").empty()
    _fill_pages()


def show_study(study: "OpenStudy") -> None:
    with st.sidebar.container(key="study", gap="xxsmall"):
        st.markdown(f"**{text.literal(text.short(study.title, 150))}**")
        st.caption(f"{text.literal(study.data.label)}, from {text.count(len(study.data.train), 'row')}")
        metric_choice.show(study)
        view_state.slots()["gap"] = st.empty()
        _fill_gap(study)
        if selected := view_state.selected_rows():
            st.button(
                f"Clear {text.count(len(selected), 'selected row')}",
                icon=":material/deselect:",
                size="small",
                on_click=view_state.select,
                args=((),),
            )


def ask(study: "OpenStudy", question: Choices) -> None:
    """Make what a page has worked out from its controls the question of every page that is opened from it."""
    if view_state.current().changed(question) != view_state.current():
        view_state.amend(question)
        _fill_pages()
        _fill_gap(study)


def _fill_pages() -> None:
    with view_state.slots()["pages"].container(gap=None):
        for section, links in view_state.page_links().items():
            if section:
                st.html(f'<h2 class="section">{section}</h2>')
            for link in links:
                st.page_link(**link, width="stretch")


def _fill_gap(study: "OpenStudy") -> None:
    slot, page = view_state.slots()["gap"], view_state.current().page
    if (name := metric_choice.gap_name(study)) is None:
        slot.empty()
        return
    with slot.container(gap="xxsmall"):
        st.caption(f"Its gap between **{text.literal(name)}**")
        step = None if page == "explain" else view_state.current().step
        link = view_state.link(page, {**metric_choice.NO_GAP, "explain.step": None}, step=step)
        st.page_link(**link, label="Leave the gap", icon=":material/close:")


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
