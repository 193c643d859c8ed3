"""Quicker comparisons, to offer in place of one that would take long."""

import json

import streamlit as st

from datablame._service import ESTIMATORS, OpenStudy
from datablame.jobs.requests import CompareRequest
from datablame.progress import duration
from datablame_app import view_state
from datablame_app.components import text

METHODS_CHOICE, VERIFY_CHOICE = "compare.methods", "compare.verify"


def buttons(study: OpenStudy, request: CompareRequest) -> None:
    quick, seconds = study.estimators.quickest_among(request.methods, request.measure)
    slow = [ESTIMATORS[method].title for method in request.methods if method not in quick]
    if slow:
        left_out = " and ".join(slow) if len(slow) <= 2 else text.count(len(slow), "slow estimator")
        choices = {METHODS_CHOICE: json.dumps(quick)}
        st.button(f"Leave out {left_out} · {duration(seconds)}", on_click=view_state.update, args=(choices,))
    elif request.verify and study.why_no_retraining is None:
        st.button(
            f"Do without retraining · {duration(seconds)}",
            help="Shows how far the estimators agree, and not which of them is right.",
            on_click=view_state.update,
            args=({VERIFY_CHOICE: "false"},),
        )
