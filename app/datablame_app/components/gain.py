"""Before and after a real retraining, and whether the gain is real."""

import streamlit as st

from datablame import Gain
from datablame_app.components import shares, text

_OPENINGS = {
    "better": "The gain is real.",
    "changed": "The change is clear.",
    "mixed": "The gain has a price.",
    "worse": "The model gets worse.",
    "no clear change": "No clear change.",
    "optimistic": "It looks better, but that is optimistic.",
}


def show(gain: Gain, *, is_loss: bool) -> None:
    alert = {"better": st.success, "no clear change": st.info, "changed": st.info}.get(gain.verdict, st.warning)
    alert(" ".join([_sentence(gain, is_loss), *map(text.literal, gain.warnings)]))
    with st.container(horizontal=True, gap="large", vertical_alignment="center"):
        before, after = _figures(gain)
        _show_metric(f"error ({gain.loss})" if is_loss else gain.loss, after, before, meaning=text.literal(gain))
        if gain.accuracy_before is not None and gain.accuracy_after is not None and gain.loss != "accuracy":
            _show_metric("accuracy", f"{gain.accuracy_after:.1%}", f"{gain.accuracy_before:.1%}")
        with st.popover("All metrics", type="tertiary"):
            st.dataframe(gain.metrics.round(4), width=560)
            st.caption("A gain is an improvement. A metric is `worse` if its 95% interval lies wholly below 0.")


def _sentence(gain: Gain, is_loss: bool) -> str:
    rows = "rows that may have helped to choose the change" if gain.optimistic else "test rows that no ranking saw"
    change = movement(gain, is_loss)
    if gain.verdict == "no clear change" and abs(gain.after - gain.before) > shares.NEGLIGIBLE * abs(gain.before):
        change += ", which could be chance"
    opening = _OPENINGS[gain.verdict] if is_loss or gain.verdict != "worse" else f"The {gain.loss} gets worse."
    return f"**{opening}** On {gain.rows:,} {rows}, the {change}."


def headline(gain: Gain, *, row_count: int, are_dropped: bool, is_loss: bool) -> str:
    change = f"{'Dropping' if are_dropped else 'Relabelling'} {text.count(row_count, 'row')}"
    if gain.verdict == "no clear change":
        if is_loss:
            return f"{change} makes no clear difference to the model."
        return f"{change} makes no clear difference to the {gain.loss}: it {_from_and_to(gain)}."
    verbs = {"better": "helps", "mixed": "helps at a price", "worse": "does harm", "optimistic": "seems to help"}
    return f"{change} {verbs.get(gain.verdict, 'matters')}: the model's {movement(gain, is_loss, bold=True)}."


def movement(gain: Gain, is_loss: bool, *, bold: bool = False) -> str:
    """The subject and the verb, as in "error falls by 12%"."""
    if is_loss:
        return f"error {shares.movement(gain.before, gain.after, bold=bold)}"
    return f"{gain.loss} {_from_and_to(gain, bold=bold)}"


def _from_and_to(gain: Gain, *, bold: bool = False) -> str:
    before, after = _figures(gain)
    if before == after:
        return f"stays at {before}"
    return f"goes from {before} to {f'**{after}**' if bold else after}"


def _figures(gain: Gain) -> tuple[str, str]:
    """Before and after, with more digits where the usual ones would hide a change."""
    before, after = (text.metric(gain.loss, value) for value in (gain.before, gain.after))
    finer = f"{gain.before:.5g}", f"{gain.after:.5g}"
    return finer if before == after and finer[0] != finer[1] else (before, after)


def _show_metric(name: str, after: str, before: str, meaning: str | None = None) -> None:
    st.metric(name, after, f"was {before}", delta_color="off", delta_arrow="off", help=meaning, width="content")
