"""The end of a review: whether the changes help, and the corrected data to take away."""

from functools import partial

import numpy as np
import streamlit as st

from datablame import Error
from datablame._service import OpenStudy, Review
from datablame.jobs.requests import WhatIfRequest
from datablame_app import view_state
from datablame_app.components.shared import gain, jobs, metric_choice, tables, text

_GAIN_HELP = (
    "Half of the test rows may rank the labels by harm. The other half judges the result, less any that you have "
    "ranked training rows for."
)


def show(study: OpenStudy, review: Review) -> None:
    metric = metric_choice.with_a_value(study, np.arange(len(study.data.targets)))
    if not review.changes:
        st.info("Nothing is changed yet. Relabel or drop rows under Review.", icon=":material/info:")
        _report_button(review, metric, disabled=False)
        return
    st.subheader("Does it help?", anchor=False, help=_GAIN_HELP)
    lacks_gain = False
    if not review.can_train:
        text.warnings(["These decisions leave too few rows or classes to train on; change some under Decisions."])
    elif (reason := study.why_no_retraining) is not None:
        text.notices([f"The model cannot be retrained, because {reason}."])
    else:
        lacks_gain = _show_gain(study, review, metric)

    st.subheader("Take it with you", anchor=False)
    export = review.export()
    text.notices(export.notes)
    with st.container(horizontal=True):
        tables.download_button(
            "Corrected data",
            export.content,
            export.file_name,
            key="download-corrected",
            type="primary",
            icon=":material/download:",
        )
        _report_button(review, metric, disabled=lacks_gain)
        if st.button(
            "Continue with the corrected data", icon=":material/arrow_forward:", disabled=not review.can_train
        ):
            with st.spinner("Making the new study"):
                view_state.go_to_study(review.keep_corrected_study(), "data", choices=metric_choice.choices())
    tables.titled(text.count(review.changes, "change"), review.log().fillna(""), name="changes")


def _show_gain(study: OpenStudy, review: Review, metric: str) -> bool:
    """Returns whether the gain is still unknown. If retraining fails, the corrected data is offered all the same."""
    try:
        outcome = jobs.result_if_ready(study, WhatIfRequest(**review.arguments, measure=metric))
    except Error as error:
        text.error(error)
        return True
    if outcome is not None and outcome.gain is not None:
        gain.show(outcome.gain)
        text.notices([remark for remark in outcome.gain.remarks if remark.level != "warning"])
    return outcome is None


def _report_button(review: Review, metric: str, *, disabled: bool) -> None:
    tables.download_button(
        "Report",
        partial(review.report, metric),
        file_name="label-report.html",
        mime="text/html",
        key="download-report",
        help="One HTML file to send to a colleague.",
        icon=":material/description:",
        disabled=disabled,
    )
