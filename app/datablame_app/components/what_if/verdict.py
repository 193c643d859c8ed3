"""The verdict on a change: the estimate at once, then the judge's word after retraining, and a way to keep it."""

from typing import Any

import streamlit as st

from datablame import Error, Gain, wording
from datablame._service import OpenStudy, Outcome
from datablame.jobs.requests import WhatIfRequest
from datablame_app import view_state
from datablame_app.components.shared import jobs, text

_ALERTS = {"better": st.success, "honest": st.info, "no clear change": st.info, "changed": st.info}
_VERBS = {
    "better": "helps",
    "mixed": "helps at a price",
    "worse": "does harm",
    "optimistic": "seems to help",
    "no better than random": "does not clearly beat random rows",
    "honest": "makes the score honest",
    "no clear change": "makes no clear difference",
    "changed": "matters",
}


def show(study: OpenStudy, arguments: dict[str, Any]) -> Outcome | None:
    """For arguments of `Study.what_if`. None while the estimate is on its way, and if the change is refused."""
    try:
        outcome = jobs.result_if_ready(study, WhatIfRequest(**arguments, retrain=False))
        if outcome is not None and (reason := study.why_no_retraining) is not None:
            text.notices([f"The model cannot be retrained, because {reason}."])
        elif outcome is not None:
            outcome = jobs.result_if_ready(study, WhatIfRequest(**arguments)) or outcome
    except Error as refusal:
        text.error(refusal)
        return None
    if outcome is not None and outcome.gain is not None:
        _show_gain(outcome.gain)
    return outcome


def headline(gain: Gain, change: str) -> str:
    """`change` is its subject, such as "Dropping 12 rows"."""
    if not len(gain.metrics):
        return f"{gain.opening}."
    verb = "helps very little" if gain.is_slight else _VERBS[gain.verdict]
    return f"{text.literal(change)} {verb}: the {text.literal(gain.movement)}."


def save_button(study: OpenStudy, change: dict[str, Any]) -> None:
    """It saves the rows that were on show, even if the next drawing would choose others."""
    review = view_state.review(study)
    new, replacing = review.unsaved(change)
    is_replacing = False
    if replacing:
        st.caption(f"You have decided {len(replacing):,} of these rows otherwise. That stays, unless you replace it.")
        label = f"Replace {text.count(len(replacing), 'earlier decision')}"
        is_replacing = st.checkbox(label, key=f"replace {hash(repr(change))}")
    is_due = bool(new) or is_replacing
    is_saved = not is_due and len(replacing) < len(change.get("drop", ())) + len(change.get("relabel", ()))
    st.button(
        "In your corrections" if is_saved else "Add to the corrections",
        icon=":material/check:" if is_saved else ":material/playlist_add:",
        help="Saves this as a decision. Repair has the corrected data, and Labels lets you change or undo it.",
        disabled=not is_due,
        on_click=text.showing_errors(review.add),
        args=(change, is_replacing),
    )


def _show_gain(gain: Gain) -> None:
    alert = st.info if gain.is_slight else _ALERTS.get(gain.verdict, st.warning)
    if not len(gain.metrics):
        alert(f"**{gain.opening}.** Give test rows whose labels are checked.")
        return
    is_tempting = gain.verdict == "no clear change" and abs(gain.size) > 0.01 * abs(gain.before)
    sentences = [f"On {gain.judges}, the {gain.movement}.", *["That could be chance."] * is_tempting, *gain.warnings]
    alert(" ".join([f"**{gain.opening}.**", *map(text.from_engine, sentences)]))
    with st.container(horizontal=True, gap="large", vertical_alignment="center"):
        _show_metric(gain.scale.title, *gain.scale.figures(gain.before, gain.after), meaning=text.literal(gain))
        if gain.accuracy_before is not None and gain.accuracy_after is not None and gain.loss != "accuracy":
            _show_metric("accuracy", f"{gain.accuracy_before:.1%}", f"{gain.accuracy_after:.1%}")
        with st.popover("All metrics", type="tertiary"):
            figures = gain.metrics.drop(columns="worse").map(wording.figure)
            st.dataframe(figures.assign(worse=gain.metrics["worse"]), width=560)
            st.caption("A gain is an improvement. A metric is `worse` if its 95% interval lies wholly below 0.")


def _show_metric(name: str, before: str, after: str, meaning: str | None = None) -> None:
    st.metric(name, after, f"was {before}", delta_color="off", delta_arrow="off", help=meaning, width="content")
