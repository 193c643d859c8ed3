"""Before and after a real retraining, and whether the gain is real."""

from typing import Any

import pandas as pd
import streamlit as st

from datablame_app.components import text


def show(outcome: pd.DataFrame) -> None:
    """`outcome` comes from `Study.what_if`."""
    gain = outcome.attrs["gain"]
    alert = {"better": st.success, "worse": st.error, "optimistic": st.warning}.get(gain.verdict, st.info)
    alert(text.literal(gain))
    figures: list[tuple[str, float, float, Any]] = [(gain.loss, gain.before, gain.after, "inverse")]
    figures += (
        [] if gain.accuracy_before is None else [("accuracy", gain.accuracy_before, gain.accuracy_after, "normal")]
    )
    with st.container(horizontal=True):
        for name, before, after, direction in figures:
            st.metric(f"{name} before", text.metric(name, before), border=True, height="stretch")
            st.metric(
                f"{name} after",
                text.metric(name, after),
                text.metric(name, after - before),
                direction if gain.verdict in ("better", "worse") else "off",
                border=True,
            )
