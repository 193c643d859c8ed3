"""Leaving a review with better data."""

import streamlit as st

from datablame import _service as service
from datablame_app import state
from datablame_app.components import answers, gain, tables, text


def show(opened: service.Opened, review: service.Review) -> None:
    if not review.changes:
        st.info("Nothing is changed yet. Relabel or drop rows under Review.", icon=":material/info:")
        _report(review)
        return
    st.subheader(
        "Does it help?",
        anchor=False,
        help=(
            "Half of the test rows may rank the labels by harm. The other half judges the result, less any that you "
            "have ranked training rows for."
        ),
    )
    is_settled = True
    if (reason := opened.why_no_retraining) is not None:
        text.notices([f"The model cannot be retrained, because {reason}."])
    elif is_settled := (outcome := answers.if_ready(opened, "what_if", **review.arguments)) is not None:
        gain.show(outcome)
        text.notices([note for note in outcome.attrs["notes"] if "held out" in note])
    st.subheader("Take it with you", anchor=False)
    export = review.export()
    text.notices(export.notes)
    with st.container(horizontal=True):
        st.download_button(
            "Corrected data",
            export.content,
            export.file_name,
            key="download-corrected",
            on_click="ignore",
            type="primary",
            icon=":material/download:",
        )
        _report(review, is_settled)
        if st.button("Continue with the corrected data", icon=":material/arrow_forward:"):
            with st.spinner("Making the new study"):
                state.go_to_study(review.continued(), "data")
    tables.titled(text.count(review.changes, "change"), review.log().fillna(""), "changes")


def _report(review: service.Review, is_ready: bool = True) -> None:
    st.download_button(
        "Report",
        review.report,
        "label-report.html",
        "text/html",
        key="download-report",
        help="One HTML file to send to a colleague.",
        on_click="ignore",
        icon=":material/description:",
        disabled=not is_ready,
    )
