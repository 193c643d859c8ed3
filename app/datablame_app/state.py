"""What the dashboard remembers. The study, the estimator and the target also live in the URL.

This is the only module that touches `st.session_state`.
"""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeVar

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from datablame import OptionError
from datablame_app import gate

if TYPE_CHECKING:
    from datablame._service import Opened

T = TypeVar("T")
UrlPart = Literal["study", "method", "self", "target", "step", "measure"]
_URL_PARTS: tuple[UrlPart, ...] = ("study", "method", "self", "target", "step", "measure")


def sync_url() -> None:
    """A link wins over memory. A page switch empties the URL, and memory then fills it again."""
    if st.query_params.get("study", view("study")) != view("study"):
        _forget_study()
    remembered = st.session_state.setdefault("view", {})
    remembered.update({part: st.query_params[part] for part in _URL_PARTS if part in st.query_params})
    if any(part not in st.query_params for part in remembered):
        st.query_params.update(remembered)


def view(part: UrlPart) -> str | None:
    value: str | None = st.session_state.get("view", {}).get(part)
    return value


def set_view(part: UrlPart, value: str) -> None:
    st.session_state["view"][part] = st.query_params[part] = value


def go_to_study(study_id: str, page: str, target: str | None = None) -> NoReturn:
    _forget_study()
    if (context := get_script_run_ctx()) is not None:  # Streamlit would hold the uploads until the tab closes.
        context.uploaded_file_mgr.remove_session_files(context.session_id)
    st.session_state["view"] = {"study": study_id} | ({} if target is None else {"target": target})
    st.switch_page(f"views/{page}.py", query_params=st.session_state["view"])


def go_to(page: str, step: str) -> NoReturn:
    st.session_state["view"]["step"] = step
    st.switch_page(f"views/{page}.py", query_params=st.session_state["view"])


def close_study() -> None:
    _forget_study()
    st.query_params.clear()


def opened() -> "Opened":
    from datablame import _service as service

    study_id = view("study")
    if study_id is None:
        raise OptionError("No study is open yet; pick a sample or upload a table on the start page.")
    return service.open_study(study_id, owner())


def owner() -> str:
    """The visitor's tag on a shared server, and otherwise empty."""
    return gate.owner_of(st.context.cookies) if os.environ.get(gate.TOKEN) else ""


def show_rows_of(study: "Opened | None") -> None:
    """Tell the tables of this page which column is the label, and which are free text."""
    texts = [] if study is None else [name for name, medium in study.data.media.items() if medium == "text"]
    st.session_state["row form"] = (study and study.data.label, texts)


def label() -> Any:
    return st.session_state["row form"][0]


def text_columns() -> list[Any]:
    return list(st.session_state["row form"][1])


def selection() -> list[int]:
    """Places of the selected training rows. One selection serves every page."""
    return list(st.session_state.get("selection", ()))


def select(positions: Iterable[int]) -> None:
    st.session_state["selection"] = list(dict.fromkeys(map(int, positions)))
    st.session_state["selections made"] = selections_made() + 1


def selections_made() -> int:
    """Part of the keys of selectable widgets, so that each forgets its own highlight once it has been used."""
    return int(st.session_state.get("selections made", 0))


def notes(name: str) -> list[Any]:
    """A list that lasts while this study is open in this tab."""
    found: list[Any] = st.session_state.setdefault("notes", {}).setdefault(name, [])
    return found


def widget(key: str) -> Any:
    return st.session_state.get(key)


def kept(name: str, inputs: object, make: Callable[[], T]) -> T:
    """The last thing made under this name, for as long as its inputs stay the same."""
    held = st.session_state.setdefault("kept", {})
    if name not in held or held[name][0] != inputs:
        held.pop(name, None)
        held[name] = (inputs, make())
    made: T = held[name][1]
    return made


def _forget_study() -> None:
    st.session_state["view"], st.session_state["notes"] = {}, {}
    select(())
    st.session_state["kept"] = {}
