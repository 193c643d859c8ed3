"""The studies on this computer, and the cache."""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from datablame import Error
from datablame._service import Listing, OpenStudy, cache, list_studies, rename_study
from datablame_app import view_state
from datablame_app.components.shared import text

_RECENT = 6


@contextmanager
def _toasting_errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        st.toast(text.literal(error), icon=":material/error:", duration="long")


def show() -> None:
    listings = list_studies(view_state.owner())
    if not listings:
        return
    st.header("Your studies", anchor=False)
    show_all = len(listings) > _RECENT and st.toggle(f"Show all {len(listings):,}")
    for listing in listings if show_all else listings[:_RECENT]:
        _show_listing(listing)
    if view_state.owner():
        st.caption("Only this browser can open them here. To keep one, save it to a file under Data and model.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(
            f"Cached results take {cache.size() / 1e6:,.0f} MB, and can always be computed again.",
            width="content",
        )
        st.button("Clear the cache", type="tertiary", on_click=_toasting_errors()(cache.clear))


def rename_button(study_id: str, name: str) -> None:
    @_toasting_errors()
    def rename() -> None:
        rename_study(study_id, view_state.widget_value(f"name {study_id} {name}"))

    # Its key holds the name, so that it closes once the name has changed.
    with (
        st.popover("Rename", type="tertiary", key=f"rename {study_id} {name}"),
        st.form(f"renaming {study_id}", border=False, width=380),
    ):
        st.text_input("Name", name, key=f"name {study_id} {name}")
        st.form_submit_button("Save the name", on_click=rename)


def _show_listing(listing: Listing) -> None:
    """A long name wraps, since what tells two apart may be anywhere in it."""
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        with st.container(key=f"listed {listing.id}"):
            label = text.literal(listing.title)
            if st.button(label, key=f"open {listing.id}", icon=":material/folder_open:", type="tertiary", wrap=True):
                view_state.go_to_study(listing.id, "overview")
        st.caption(f"{listing.opened:%Y-%m-%d %H:%M} · {listing.size / 1e6:,.1f} MB", width="content")
        rename_button(listing.id, listing.title)
        with st.popover("Delete", type="tertiary", key=f"delete {listing.id}"):
            st.button("Delete this study for good", key=f"really {listing.id}", on_click=_delete, args=(listing.id,))


@_toasting_errors()
def _delete(study_id: str) -> None:
    OpenStudy.delete(study_id)
    if view_state.current().study == study_id:
        view_state.close_study()
