"""The few lines of Python behind a view."""

from typing import Any

import streamlit as st

from datablame import _service as service


def call(name: str, *values: Any, **options: Any) -> str:
    arguments = [*map(repr, values), *(f"{key}={value!r}" for key, value in options.items())]
    return f"study.{name}({', '.join(arguments)})"


def show(opened: service.Opened, *lines: str) -> None:
    with st.expander("Do this in Python", icon=":material/code:"):
        trust = ", trust=True" if opened.needs_trust else ""
        st.code(
            "\n".join(["import datablame", "", f"study = datablame.Study.open({opened.path!r}{trust})", *lines]),
            wrap_lines=True,
        )
