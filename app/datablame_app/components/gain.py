"""Before and after a real retraining, and whether the gain is real."""

import streamlit as st

from datablame import Gain
from datablame_app.components import shares, text

_OPENINGS = {
    "better": "The gain is real.",
    "mixed": "The gain has a price.",
    "worse": "The model gets worse.",
    "no clear change": "No clear change.",
    "optimistic": "It looks better, but that is optimistic.",
}


def show(gain: Gain) -> None:
    alert = {"better": st.success, "no clear change": st.info}.get(gain.verdict, st.warning)
    alert(" ".join([_sentence(gain), *map(text.literal, gain.warnings)]))
    with st.container(horizontal=True, gap="large"):
        after, before = (text.metric(gain.loss, value) for value in (gain.after, gain.before))
        _show_metric(
            gain.loss if "error" in gain.loss else f"error ({gain.loss})", after, before, meaning=text.literal(gain)
        )
        if gain.accuracy_before is not None and gain.accuracy_after is not None:
            _show_metric("accuracy", f"{gain.accuracy_after:.1%}", f"{gain.accuracy_before:.1%}")


def _sentence(gain: Gain) -> str:
    rows = "rows that may have helped to choose the change" if gain.optimistic else "test rows that no ranking saw"
    movement = shares.movement(gain.before, gain.after)
    if gain.verdict == "no clear change" and abs(gain.after - gain.before) > shares.NEGLIGIBLE * gain.before:
        movement += ", which could be chance"
    return f"**{_OPENINGS[gain.verdict]}** On {gain.rows:,} {rows}, the error {movement}."


def headline(gain: Gain, *, row_count: int, are_dropped: bool) -> str:
    change = f"{'Dropping' if are_dropped else 'Relabelling'} {text.count(row_count, 'row')}"
    if gain.verdict == "no clear change":
        return f"{change} makes no clear difference to the model."
    verb = {"better": "helps", "mixed": "helps at a price", "worse": "does harm", "optimistic": "seems to help"}[
        gain.verdict
    ]
    return f"{change} {verb}: the model's error {shares.movement(gain.before, gain.after, bold=True)}."


def _show_metric(name: str, after: str, before: str, meaning: str | None = None) -> None:
    st.metric(name, after, f"was {before}", delta_color="off", delta_arrow="off", help=meaning, width="content")
