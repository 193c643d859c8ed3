"""Sending a request from a page. Slow work shows its progress, its time left and a way to stop it."""

import json
import math
import time
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

import streamlit as st

from datablame import Influence, SelfInfluence
from datablame._service import ESTIMATORS, Job, JobHandle, Metrics, OpenStudy
from datablame.jobs.requests import CompareRequest, MetricsRequest, Request
from datablame.jobs.status import Status
from datablame.plots import performance
from datablame.progress import duration
from datablame.remarks import Remark
from datablame_app import view_state
from datablame_app.components.shared import charts, estimator_form, text

Result = TypeVar("Result")
METHODS_CHOICE, VERIFY_CHOICE = "compare.methods", "compare.verify"
_REDRAW_SECONDS = 3
"""Between rough results, each of which draws the whole page again."""
_START_LABELS = {"offered": "Start", "cancelled": "Resume", "failed": "Try again"}


@dataclass
class _Drawing:
    """The page's last drawing of a running job."""

    fraction: float
    due: float = math.inf
    """When a newer rough result is worth drawing, on the monotonic clock."""


def result(study: OpenStudy, request: Request[Result]) -> Result:
    """The answer, or what a sampling method has so far. With neither, the page ends here."""
    answer = result_if_ready(study, request)
    if answer is None:
        st.stop()
    return answer


def result_if_ready(study: OpenStudy, request: Request[Result]) -> Result | None:
    """The answer, or what a sampling method has so far, or None."""
    job = Job(study, request)
    earlier = job.status()
    answer = job.result()
    if not isinstance(answer, Status):
        return answer
    if answer.is_active and not (earlier and earlier.is_active):  # The sidebar was drawn before this job began.
        _show_in_sidebar(job, key=f"running-new-{job.id}")
    drawing = _Drawing(answer.fraction)
    with st.container(border=True, key=f"job-{job.id}"):
        if answer.is_active:
            _show_running(job, drawing)
        else:
            _offer_to_start(study, job, answer)
    start = time.monotonic()
    partial = job.partial_result()
    end = time.monotonic()
    drawing.due = end + max(_REDRAW_SECONDS, 5 * (end - start))  # The page is faded while it waits for one.
    if isinstance(partial, Influence | SelfInfluence):
        state = "is still running" if answer.is_active else "was stopped before its end"
        note = Remark.note("unfinished", f"These scores are rough: their job {state}.")
        return cast(Result, replace(partial, notes=[note, *partial.notes]))
    return partial


def wait_for_model(study: OpenStudy) -> Metrics:
    """Train and check the model, which everything else on a page needs. Returns its metrics."""
    return result(study, MetricsRequest())


def list_in_sidebar() -> None:
    """Every job of this visitor, of any study."""
    for job in JobHandle.active(view_state.owner()):
        _show_in_sidebar(job, key=f"running-{job.id}")


def _show_in_sidebar(job: JobHandle, *, key: str) -> None:
    with st.sidebar.container(border=True, key=key, gap="xsmall"):
        _show_brief_progress(job)
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            st.button("Stop", key=f"stop {key}", icon=":material/close:", size="small", on_click=job.cancel)
            if job.study_id != view_state.current().study:
                st.caption("Another study")


def _show_running(job: Job[Any], drawing: _Drawing) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        with st.container():
            _show_progress(job, drawing)
        st.button("Stop", key=f"cancel {job.id}", icon=":material/close:", on_click=job.cancel)


def _offer_to_start(study: OpenStudy, job: Job[Any], status: Status) -> None:
    if status.state == "failed":
        text.error(status.failure)
    elif status.state == "cancelled":
        st.markdown("Stopped. The samples so far are kept." if job.is_anytime else "Stopped. Finished steps are kept.")
    else:
        advice = "A rough ranking shows early" if job.is_anytime else "It runs in the background"
        length = duration(status.seconds_left or 0)
        st.markdown(f"{status.stage} takes **{length}**, so it has not started. {advice}, and you can stop it.")
    with st.container(horizontal=True):
        label = _START_LABELS.get(status.state, "Try again")
        st.button(label, key=f"start {job.id}", type="primary", on_click=text.showing_errors(job.start))
        if status.state == "offered" and isinstance(job.request, estimator_form.Ranking):
            estimator_form.cheaper_buttons(study, job.request)
        elif status.state == "offered" and isinstance(job.request, CompareRequest):
            _quicker_comparisons(study, job.request)


def _quicker_comparisons(study: OpenStudy, request: CompareRequest) -> None:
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


# Stop lies outside these fragments, whose clicks are dropped when the page is being drawn again.


@st.fragment(run_every=1)
def _show_brief_progress(job: JobHandle) -> None:
    status = _active_status(job)
    st.progress(min(status.fraction, 1.0), f"**{job.title or status.stage}**{_time_left(status)}")


@st.fragment(run_every=0.4)
def _show_progress(job: Job[Any], drawing: _Drawing) -> None:
    """The whole page is drawn again now and then while an anytime method advances."""
    status = _active_status(job)
    name = "" if job.title is None else f"**{job.title}** · "
    st.progress(min(status.fraction, 1.0), f"{name}{status.stage}{_time_left(status)}")
    if len(status.curve) > 1:
        charts.live(performance.loss_curve(status.curve), "The training loss so far", key=f"curve {job.id}")
    if job.is_anytime and status.fraction != drawing.fraction and time.monotonic() > drawing.due:
        st.rerun()


def _active_status(job: JobHandle) -> Status:
    """Once the job has ended, the whole page is drawn again."""
    status = job.status()
    if status is None or not status.is_active:
        st.rerun()
    return status


def _time_left(status: Status) -> str:
    return f": {duration(status.seconds_left)} left" if status.seconds_left else ""
