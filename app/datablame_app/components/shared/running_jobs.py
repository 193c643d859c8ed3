"""Every job of this visitor, in the sidebar of every page, with its progress and a way to stop it."""

import streamlit as st

from datablame._service import JobHandle
from datablame.jobs.status import Status
from datablame.progress import duration
from datablame_app import view_state


def show() -> None:
    for job in JobHandle.active(view_state.owner()):
        show_one(job, key=f"running-{job.id}")


def show_one(job: JobHandle, *, key: str) -> None:
    with st.sidebar.container(border=True, key=key, gap="xsmall"):
        _show_progress(job)
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            # Outside the fragment, whose clicks are dropped when the page is being drawn again.
            st.button("Stop", key=f"stop {key}", icon=":material/close:", size="small", on_click=job.cancel)
            if job.study_id != view_state.current().study:
                st.caption("Another study")


def time_left(status: Status) -> str:
    return f": {duration(status.seconds_left)} left" if status.seconds_left else ""


@st.fragment(run_every=1)
def _show_progress(job: JobHandle) -> None:
    status = job.status()
    if status is None or not status.is_active:
        st.rerun()
    st.progress(min(status.fraction, 1.0), f"**{job.title or status.stage}**{time_left(status)}")
