"""The studies on this computer, and the cache."""

import streamlit as st

from datablame._service import OpenStudy, cache, list_studies
from datablame_app import view_state
from datablame_app.components import text

_RECENT = 6


def show() -> None:
    listings = list_studies(view_state.owner())
    if not listings:
        return
    st.header("Your studies", anchor=False)
    show_all = len(listings) > _RECENT and st.toggle(f"Show all {len(listings):,}")
    for listing in listings if show_all else listings[:_RECENT]:
        with st.container(horizontal=True, vertical_alignment="center"):
            if st.button(
                text.literal(listing.title), key=f"open {listing.id}", icon=":material/folder_open:", type="tertiary"
            ):
                view_state.go_to_study(listing.id, "data")
            st.caption(f"{listing.saved:%Y-%m-%d %H:%M} · {listing.size / 1e6:,.1f} MB", width="stretch")
            with st.popover("Delete", type="tertiary", key=f"delete {listing.id}"):
                st.button(
                    "Delete this study for good", key=f"really {listing.id}", on_click=_delete, args=(listing.id,)
                )
    if view_state.owner():
        st.caption("Only this browser can open them here. To keep one, save it to a file under Data and model.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(
            f"Cached results take {cache.size() / 1e6:,.0f} MB, and can always be computed again.",
            width="content",
        )
        st.button("Clear the cache", type="tertiary", on_click=cache.clear)


def _delete(study_id: str) -> None:
    OpenStudy.delete(study_id)
    if view_state.current().study == study_id:
        view_state.close_study()
