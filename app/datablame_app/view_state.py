"""What the dashboard remembers: the URL as one typed value, and what lasts only as long as a browser tab.

This is the only module that touches `st.session_state` and `st.query_params`.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from datablame import OptionError
from datablame_app import access_token
from datablame_app.views import registry

if TYPE_CHECKING:
    from datablame._service import OpenStudy

T = TypeVar("T")
_QUERY_NAMES = {"self_method": "self"}
"""The fields whose name in a link is not their own."""


@dataclass(frozen=True, kw_only=True)
class View:
    """A link's query. None stands for the page's default."""

    study: str | None = None
    method: str | None = None
    """The estimator of influence."""
    self_method: str | None = None
    """The estimator of self-influence."""
    target: str | None = None
    """The id of the row whose prediction is explained."""
    step: str | None = None
    """Which part of the page is shown."""
    measure: str | None = None

    @classmethod
    def from_query(cls, query: Mapping[str, str]) -> "View":
        return cls(**{part.name: query.get(_QUERY_NAMES.get(part.name, part.name)) for part in fields(cls)})

    def to_query(self) -> dict[str, str]:
        return {_QUERY_NAMES.get(name, name): value for name, value in asdict(self).items() if value is not None}


@dataclass(kw_only=True)
class TabMemory:
    """What a link does not hold. It lasts while one study is open in one tab."""

    selected_rows: list[int] = field(default_factory=list)
    """Positions among the training rows. One selection serves every page."""
    skipped_rows: list[int] = field(default_factory=list)
    """Positions of the rows that were skipped in the review."""
    has_explained_slice: bool = False
    """A slice such as the mistakes is chosen by looking at every target, so the rest are no fair test of a fix."""
    requested_checks: set[str] = field(default_factory=set)
    cached: dict[str, tuple[object, Any]] = field(default_factory=dict)


# The URL.


def read_url() -> None:
    """Take the view from the URL. Streamlit empties that on a page switch, and it is then filled in again."""
    linked = View.from_query(st.query_params.to_dict())
    if linked != View():
        _set_view(linked)
    elif current() != View():
        st.query_params.update(current().to_query())


def current() -> View:
    view: View = st.session_state.get("view", View())
    return view


def update(**changes: str) -> None:
    """Change some fields of the view, and the URL with them."""
    _set_view(replace(current(), **changes))
    st.query_params.update(current().to_query())


def go_to(page: str, **changes: str) -> NoReturn:
    _set_view(replace(current(), **changes))
    st.switch_page(registry.find(page).script, query_params=current().to_query())


def go_to_study(study_id: str, page: str, target: str | None = None) -> NoReturn:
    if (context := get_script_run_ctx()) is not None:  # Streamlit would hold the uploads until the tab closes.
        context.uploaded_file_mgr.remove_session_files(context.session_id)
    _set_view(View(study=study_id, target=target))
    st.session_state["memory"] = TabMemory()
    go_to(page)


def close_study() -> None:
    _set_view(View())
    st.query_params.clear()


def open_study() -> "OpenStudy":
    """The study that the URL names."""
    from datablame._service import OpenStudy

    study_id = current().study
    if study_id is None:
        raise OptionError("No study is open yet; pick a sample or upload a table on the start page.")
    return OpenStudy.load(study_id, owner())


def owner() -> str:
    """The visitor's tag on a shared server, and otherwise empty."""
    return access_token.owner_of(st.context.cookies) if os.environ.get(access_token.VARIABLE) else ""


def _set_view(view: View) -> None:
    if view.study != current().study:
        st.session_state["memory"] = TabMemory()
    st.session_state["view"] = view


# The tab.


def memory() -> TabMemory:
    remembered: TabMemory = st.session_state.setdefault("memory", TabMemory())
    return remembered


def select(positions: Iterable[int]) -> None:
    memory().selected_rows = list(dict.fromkeys(map(int, positions)))
    reset_charts()


def cached(name: str, inputs: object, make: Callable[[], T]) -> T:
    """The last thing made under this name, for as long as its inputs stay the same."""
    entries = memory().cached
    if name not in entries or entries[name][0] != inputs:
        entries.pop(name, None)  # The old one may be large, so it goes first.
        entries[name] = (inputs, make())
    value: T = entries[name][1]
    return value


def widget_value(key: str) -> Any:
    return st.session_state.get(key)


def chart_key(name: str) -> str:
    """A selectable chart's key. It changes at `reset_charts`, and the chart then forgets its own highlight."""
    return f"{name} {st.session_state.get('chart resets', 0)}"


def reset_charts() -> None:
    st.session_state["chart resets"] = st.session_state.get("chart resets", 0) + 1
