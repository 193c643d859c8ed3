"""The few lines of Python that reproduce a page."""

from typing import Any

import streamlit as st

from datablame._service import OpenStudy
from datablame.jobs.requests import InfluenceRequest


def call(name: str, *values: Any, **options: Any) -> str:
    """The source of a call to a method of `Study`. An option that is None is left to its default."""
    arguments = [*map(repr, values), *(f"{key}={value!r}" for key, value in options.items() if value is not None)]
    return f"study.{name}({', '.join(arguments)})"


def influence_call(request: InfluenceRequest) -> str:
    defaults = vars(InfluenceRequest())
    arguments = {name: value for name, value in vars(request).items() if name != "options" and value != defaults[name]}
    if request.joint or request.against is not None:  # Without one, these would follow the study's own metric.
        arguments["measure"] = request.measure
    return call("influence", **arguments, **request.options)


def show(study: OpenStudy, *lines: str) -> None:
    with st.expander("Do this in Python", icon=":material/code:"):
        trust = ", trust=True" if study.needs_trust else ""
        opening = f"study = datablame.Study.open({study.path!r}{trust})"
        st.code("\n".join(["import datablame", "", opening, *lines]), wrap_lines=True)
