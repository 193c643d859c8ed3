"""A choice between the parts of a page, which the URL remembers."""

from collections.abc import Mapping

import streamlit as st

from datablame_app import state


def pick(titles: Mapping[str, str], label: str, part: state.UrlPart = "step") -> str:
    current = state.view(part) if state.view(part) in titles else next(iter(titles))
    key = f"{label} {current}"
    st.segmented_control(
        label,
        list(titles),
        default=current,
        required=True,
        format_func=titles.__getitem__,
        key=key,
        on_change=lambda: state.set_view(part, state.widget(key)),
        label_visibility="collapsed",
    )
    return str(current)
