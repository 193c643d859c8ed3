"""Before and after a real retraining, and whether the gain is real."""

import streamlit as st

from datablame import Gain
from datablame_app.components import text


def show(gain: Gain) -> None:
    alert = {"better": st.success, "worse": st.error, "optimistic": st.warning}.get(gain.verdict, st.info)
    alert(text.literal(gain))
    is_clear = gain.verdict in ("better", "worse")

    def show_pair(name: str, before: float, after: float, *, lower_is_better: bool) -> None:
        st.metric(f"{name} before", text.metric(name, before), border=True, height="stretch")
        label, value, delta = f"{name} after", text.metric(name, after), text.metric(name, after - before)
        if is_clear:
            st.metric(label, value, delta, delta_color="inverse" if lower_is_better else "normal", border=True)
        else:
            st.metric(label, value, delta, delta_color="off", border=True)

    with st.container(horizontal=True):
        show_pair(gain.loss, gain.before, gain.after, lower_is_better=True)
        if gain.accuracy_before is not None and gain.accuracy_after is not None:
            show_pair("accuracy", gain.accuracy_before, gain.accuracy_after, lower_is_better=False)
