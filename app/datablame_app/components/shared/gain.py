"""Before and after a real retraining, with the judge's verdict."""

import streamlit as st

from datablame import Gain
from datablame_app.components.shared import text

_ALERTS = {"better": st.success, "honest": st.info, "no clear change": st.info, "changed": st.info}
_VERBS = {
    "better": "helps",
    "mixed": "helps at a price",
    "worse": "does harm",
    "optimistic": "seems to help",
    "no better than random": "helps no more than random rows would",
    "honest": "makes the score honest",
    "no clear change": "makes no clear difference",
    "changed": "matters",
}


def show(gain: Gain) -> None:
    alert = _ALERTS.get(gain.verdict, st.warning)
    if not len(gain.metrics):
        alert(f"**{gain.opening}.** Give test rows whose labels are checked.")
        return
    sentences = [f"On {gain.judges}, the {gain.movement}.", *gain.warnings]
    alert(" ".join([f"**{gain.opening}.**", *map(text.from_engine, sentences)]))
    with st.container(horizontal=True, gap="large", vertical_alignment="center"):
        _show_metric(gain.scale.title, *gain.scale.figures(gain.before, gain.after), meaning=text.literal(gain))
        if gain.accuracy_before is not None and gain.accuracy_after is not None and gain.loss != "accuracy":
            _show_metric("accuracy", f"{gain.accuracy_before:.1%}", f"{gain.accuracy_after:.1%}")
        with st.popover("All metrics", type="tertiary"):
            st.dataframe(gain.metrics.round(4), width=560)
            st.caption("A gain is an improvement. A metric is `worse` if its 95% interval lies wholly below 0.")


def headline(gain: Gain, change: str) -> str:
    """`change` is its subject, such as "Dropping 12 rows"."""
    if not len(gain.metrics):
        return f"{gain.opening}."
    return f"{text.literal(change)} {_VERBS[gain.verdict]}: the {text.literal(gain.movement)}."


def _show_metric(name: str, before: str, after: str, meaning: str | None = None) -> None:
    st.metric(name, after, f"was {before}", delta_color="off", delta_arrow="off", help=meaning, width="content")
