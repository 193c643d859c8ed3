"""Asking the engine from a page. Slow work shows its progress, its time left and a way to stop it."""

import time
from collections.abc import Callable
from typing import Any

import streamlit as st

from datablame import _service as service
from datablame.progress import duration
from datablame_app.charts import overview
from datablame_app.components import text

_REDRAW_SECONDS = 3


def get(opened: service.Opened, name: str, **arguments: Any) -> Any:
    """The result of a `Study` method, or what a sampling method has so far. With neither, the page ends here."""
    answer = if_ready(opened, name, **arguments)
    if answer is None:
        st.stop()
    return answer


def if_ready(opened: service.Opened, name: str, **arguments: Any) -> Any:
    """The same, with None while there is no result."""
    answer = service.ask(opened, name, **arguments)
    if not isinstance(answer, service.Status):
        return answer
    sharpens = service.is_anytime(name, arguments)
    with st.container(border=True, key=f"job-{answer.job}"):
        if answer.is_active:
            with st.container(horizontal=True, vertical_alignment="center"):
                with st.container():
                    _watch(answer.job, sharpens, answer.fraction, time.monotonic())
                # Outside the fragment, whose clicks are dropped when the page is being drawn again.
                st.button(
                    "Stop" if sharpens else "Cancel",
                    key=f"cancel {answer.job}",
                    icon=":material/close:",
                    on_click=service.cancel,
                    args=(answer.job,),
                )
        else:
            _offer(answer, sharpens, lambda: service.retry(opened, name, **arguments))
    return service.so_far(opened, name, **arguments)


def model_ready(opened: service.Opened) -> Any:
    """Train and check the model, which everything else on a page needs. Returns its metrics."""
    return get(opened, "_ready")


def _offer(status: service.Status, sharpens: bool, start: Callable[[], None]) -> None:
    if status.state == "failed":
        text.error(status.message)
    with st.container(horizontal=True, vertical_alignment="center"):
        if status.state == "cancelled":
            st.markdown(
                "Stopped. The samples so far are kept." if sharpens else "Cancelled. Finished steps are kept.",
                width="stretch",
            )
        elif status.state == "offered":
            how = (
                "A rough ranking shows early, you can stop at any time, and Options has a time budget."
                if sharpens
                else "It runs in the background, and you can cancel it."
            )
            st.markdown(f"{status.stage} takes **{duration(status.seconds_left or 0)}**. {how}", width="stretch")
        st.button(
            {"offered": "Start", "cancelled": "Resume"}.get(status.state, "Try again"),
            key=f"start {status.job}",
            type="primary",
            on_click=start,
        )


@st.fragment(run_every=0.4)
def _watch(job: str, sharpens: bool, drawn_at: float, since: float) -> None:
    status = service.job_status(job)
    if status is None or not status.is_active:
        st.rerun()
    left = "" if not status.seconds_left else f": {duration(status.seconds_left)} left"
    st.progress(min(status.fraction, 1.0), f"{status.stage}{left}")
    if len(status.curve) > 1:
        st.plotly_chart(
            overview.loss_curve(status.curve),
            key=f"curve {job}",
            alt="The training loss so far",
            config={"displayModeBar": False},
        )
    if sharpens and status.fraction != drawn_at and time.monotonic() - since > _REDRAW_SECONDS:
        st.rerun()
