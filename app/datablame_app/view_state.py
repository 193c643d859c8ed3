"""The tab's current `View`, which the URL alone decides, and the little that a link does not hold.

This is the only module that touches `st.session_state` and `st.query_params`. The view is changed in a widget's
callback, so that the whole page, with its links, is drawn from the new one.
"""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from streamlit.runtime.scriptrunner import get_script_run_ctx

from datablame import OptionError
from datablame_app import access_token
from datablame_app.view import Choices, View
from datablame_app.views import registry

if TYPE_CHECKING:
    from datablame._service import OpenStudy, Review

T = TypeVar("T")
_serial_numbers = itertools.count()


@dataclass
class _BoundWidget:
    key: str
    value: object
    drawing: int = 0
    """The number of the last drawing that it was in."""
    is_changed: bool = False


# The URL.


def read_url(page: str) -> None:
    """A request may have left the browser before the last change reached its URL. Only Back returns to such a view."""
    linked = View.from_query(page, st.query_params.to_dict())
    st.session_state.pop("unamended view", None)
    st.session_state["drawing"] = st.session_state.get("drawing", 0) + 1
    context = get_script_run_ctx()
    is_back = context is not None and context.is_history_navigation
    if is_back or linked.page != current().page or linked not in _outdated_views():
        _set_view(linked)


def current() -> View:
    view: View = st.session_state.get("view", View())
    return view


def update(choices: Choices | None = None, **fields: str | None) -> None:
    """Change the view, and the URL with it. That is one step for Back to undo."""
    _outdated_views().extend([current(), *filter(None, [st.session_state.pop("unamended view", None)])])
    _set_view(current().changed(choices, **fields))
    st.query_params.from_dict(current().to_query())


def amend(choices: Choices) -> None:
    """Change the view for the rest of this drawing and its links, by what follows from the URL. Back skips it."""
    st.session_state["unamended view"] = current()
    _set_view(current().changed(choices))


def link(page: str, choices: Choices | None = None, **fields: str | None) -> dict[str, Any]:
    """The keywords of `st.page_link` or `st.switch_page` that lead to this view on another page."""
    view = current().on(page).changed(choices, **fields)
    return {"page": registry.find(page).script, "query_params": view.to_query()}


def page_links() -> dict[str, list[dict[str, Any]]]:
    """By section, the keywords of `st.page_link` for each of its pages."""
    return {
        section: [link(page.name) | {"icon": f":material/{page.icon}:"} for page in pages]
        for section, pages in registry.SECTIONS.items()
    }


def go_to(page: str, choices: Choices | None = None, **fields: str | None) -> NoReturn:
    st.switch_page(**link(page, choices, **fields))


def go_to_study(study_id: str, page: str, target: str | None = None, *, choices: Choices | None = None) -> NoReturn:
    if (context := get_script_run_ctx()) is not None:  # Streamlit would hold the uploads until the tab closes.
        context.uploaded_file_mgr.remove_session_files(context.session_id)
    _set_view(View(study=study_id, target=target).changed(choices))
    st.session_state["cached"] = {}
    go_to(page)


def close_study() -> None:
    _set_view(View(page=current().page))
    st.query_params.clear()


def open_study() -> "OpenStudy":
    """The study that the URL names."""
    from datablame._service import OpenStudy

    study_id = current().study
    if study_id is None:
        raise OptionError("No study is open yet; pick a sample or upload a table on the start page.")
    return OpenStudy.load(study_id, owner())


def review(study: "OpenStudy") -> "Review":
    """The study's review as it stands now. Its Undo and Redo leave other tabs' steps alone."""
    from datablame._service import Review

    return Review(study, cached("reviewer", study.id, lambda: Review.new_reviewer(study)))


def owner() -> str:
    """The visitor's tag on a shared server, and otherwise empty."""
    return access_token.owner_of(st.context.cookies) if os.environ.get(access_token.VARIABLE) else ""


def selected_rows() -> list[int]:
    """Positions among the training rows."""
    return open_study().train_sets.positions(current().selected) or []


def select(positions: Iterable[int]) -> None:
    update(selected=open_study().train_sets.spelling(positions))


def _outdated_views() -> deque[View]:
    views: deque[View] = st.session_state.setdefault("outdated views", deque(maxlen=8))
    return views


def _set_view(view: View) -> None:
    if view.study != current().study:
        st.session_state["cached"] = {}
    st.session_state["view"] = view


# The tab.


def cached(name: str, inputs: object, make: Callable[[], T]) -> T:
    """The last thing made under this name, for as long as its inputs and the open study stay the same."""
    entries: dict[str, tuple[object, Any]] = st.session_state.setdefault("cached", {})
    if name not in entries or entries[name][0] != inputs:
        entries.pop(name, None)  # The old one may be large, so it goes first.
        entries[name] = (inputs, make())
    value: T = entries[name][1]
    return value


def slots() -> dict[str, DeltaGenerator]:
    """Places in the frame that a page may fill again, by name."""
    places: dict[str, DeltaGenerator] = st.session_state.setdefault("slots", {})
    return places


def widget_value(key: str) -> Any:
    return st.session_state.get(key)


def bound_grid(key: str, on_click: Callable[[int], None]) -> dict[str, Any]:
    """The keywords that make a grid hand the line of a clicked cell to `on_click`.

    The cell stays marked only until the page is drawn for another reason, such as Back. Then it can be clicked again.
    """
    if key in st.session_state and not st.session_state.pop(f"clicked {key}", False):
        st.session_state[key] = {"selection": {"cells": []}}

    def handle_click() -> None:
        for line, _ in st.session_state[key]["selection"]["cells"]:
            st.session_state[f"clicked {key}"] = True
            on_click(line)

    return {"key": key, "on_select": handle_click, "selection_mode": "single-cell"}


def bound(name: str, value: object, on_change: Callable[[Any], None]) -> dict[str, Any]:
    """The keywords that make a widget show a value from the view, and hand the user's new one to `on_change`.

    If the view changes in another way, as by Back, a new widget takes over. The browser goes on sending the old
    one's value with each timer's request, and that must not count as a choice. The browser keeps the user's own
    choice only while the widget is drawn, so one that a page stopped short of is told its value again.
    """
    widgets: dict[str, _BoundWidget] = st.session_state.setdefault("bound widgets", {})
    if name not in widgets or widgets[name].value != value or widgets[name].key not in st.session_state:
        widgets[name] = _BoundWidget(f"{name} {next(_serial_numbers)}", value)
    widget, drawing = widgets[name], st.session_state["drawing"]
    if not widget.is_changed or widget.drawing < drawing - 1:
        st.session_state[widget.key] = value
    widget.drawing = drawing

    def handle_change() -> None:
        chosen = st.session_state[widget.key]
        if widgets[name] is widget and chosen != widget.value:
            widget.value, widget.is_changed = chosen, True
            on_change(chosen)

    return {"key": widget.key, "on_change": handle_change}


def chart_key(name: str) -> str:
    """A selectable chart's key. It changes at `reset_charts`, and the chart then forgets its own highlight."""
    return f"{name} {st.session_state.get('chart resets', 0)}"


def reset_charts() -> None:
    st.session_state["chart resets"] = st.session_state.get("chart resets", 0) + 1
