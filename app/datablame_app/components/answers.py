"""Asking the engine from a page. Slow work shows its progress, its time left and Cancel."""

from collections.abc import Callable
from typing import Any, NoReturn

import streamlit as st

from datablame import _service as service
from datablame.progress import duration
from datablame_app.charts import overview
from datablame_app.components import text


def get(opened: service.Opened, name: str, **arguments: Any) -> Any:
    """The result of a `Study` method. If it is not ready, the page ends here and reruns when it is."""
    answer = service.ask(opened, name, **arguments)
    if isinstance(answer, service.Status):
        _wait(answer, lambda: service.retry(opened, name, **arguments))
    return answer


def _wait(answer: service.Status, start: Callable[[], None]) -> NoReturn:
    with st.container(border=True, key="job"):
        if answer.is_active:
            _watch(answer.job)
        else:
            _offer(answer)
            label = "Start" if answer.state == "offered" else "Start again"
            st.button(label, type="primary", on_click=start)
    st.stop()


def model_ready(opened: service.Opened) -> None:
    """Train and check the model, which everything else on a page needs."""
    get(opened, "metrics")


def _offer(status: service.Status) -> None:
    if status.state == "failed":
        text.error(status.message)
    elif status.state == "cancelled":
        st.markdown("Cancelled. Finished refits are kept, so starting again loses little.")
    else:
        st.markdown(
            f"{status.stage} takes **{duration(status.seconds_left or 0)}**. It runs in the background, and you "
            "can cancel it."
        )


@st.fragment(run_every=0.4)
def _watch(job: str) -> None:
    status = service.job_status(job)
    if status is None or not status.is_active:
        st.rerun()
    left = "" if not status.seconds_left else f": {duration(status.seconds_left)} left"
    with st.container(horizontal=True, vertical_alignment="center"):
        st.progress(status.fraction, f"{status.stage}{left}")
        if st.button("Cancel", icon=":material/close:"):
            service.cancel(job)
            st.rerun()

    if len(status.curve) > 1:
        st.plotly_chart(
            overview.loss_curve(status.curve), alt="The training loss so far", config={"displayModeBar": False}
        )
