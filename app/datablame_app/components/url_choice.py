"""A choice among a few parts of a page, which the URL remembers."""

from collections.abc import Mapping
from typing import Literal

import streamlit as st

from datablame_app import view_state


def pick(label: str, titles: Mapping[str, str], *, field: Literal["step", "measure"] = "step") -> str:
    """The key of the chosen title. It is the first, unless that field of the view names another."""
    linked = getattr(view_state.current(), field)
    current: str = linked if linked in titles else next(iter(titles))
    key = f"{label} {current}"
    st.segmented_control(
        label,
        list(titles),
        default=current,
        required=True,
        format_func=titles.__getitem__,
        key=key,
        on_change=lambda: view_state.update(**{field: view_state.widget_value(key)}),
        label_visibility="collapsed",
    )
    return current
