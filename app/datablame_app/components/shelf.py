"""The studies on this computer, and the cache."""

import streamlit as st

from datablame import _service as service
from datablame_app import state
from datablame_app.components import text

_RECENT = 6


def show() -> None:
    listings = service.saved_studies(state.owner())
    if not listings:
        return
    st.header("Your studies", anchor=False)
    everything = len(listings) > _RECENT and st.toggle(f"Show all {len(listings):,}")
    for listing in listings if everything else listings[:_RECENT]:
        with st.container(horizontal=True, vertical_alignment="center"):
            if st.button(
                text.literal(listing.title), key=f"open {listing.id}", icon=":material/folder_open:", type="tertiary"
            ):
                state.go_to_study(listing.id, "data")
            st.caption(f"{listing.saved:%Y-%m-%d %H:%M} · {listing.size / 1e6:,.1f} MB", width="stretch")
            with st.popover("Delete", type="tertiary", key=f"delete {listing.id}"):
                st.button(
                    "Delete this study for good", key=f"really {listing.id}", on_click=_delete, args=(listing.id,)
                )
    if state.owner():
        st.caption("Only this browser can open them here. To keep one, save it to a file under Data and model.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(
            f"Cached results take {service.cache_size() / 1e6:,.0f} MB, and can always be computed again.",
            width="content",
        )
        st.button("Clear the cache", type="tertiary", on_click=service.clear_cache)


def _delete(study_id: str) -> None:
    service.delete_study(study_id)
    if state.view("study") == study_id:
        state.close_study()
