"""Widgets whose values live in the URL. `name` is a key of the view's `choices`, such as `slice.kind`.

Other keywords are those of Streamlit's own widget.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeVar
from zlib import crc32

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from datablame import OptionError
from datablame_app import view_state
from datablame_app.components.shared import text

T = TypeVar("T")


def pick(
    label: str,
    titles: Mapping[str, str],
    *,
    field: Literal["step", "measure"] = "step",
    default: str | None = None,
    **keywords: Any,
) -> str:
    """The key of the title that this field of the view names. The default is the first, unless another is given."""
    linked = getattr(view_state.current(), field)
    current: str = linked if linked in titles else default or next(iter(titles))
    st.segmented_control(
        label,
        list(titles),
        required=True,
        format_func=titles.__getitem__,
        label_visibility="collapsed",
        wrap=True,
        **view_state.bound(label, current, lambda chosen: view_state.update(None, **{field: chosen})),
        **keywords,
    )
    return current


def one_of(label: str, options: Iterable[T], *, name: str, default: T | None = None, **keywords: Any) -> T:
    """A menu. The default is its first option, unless another is given."""
    by_spelling = {str(option): option for option in options}
    if default is None:
        default = next(iter(by_spelling.values()))
    current = read(name, by_spelling.__getitem__, default)
    st.selectbox(label, list(by_spelling.values()), **_bound(name, current), **keywords)
    return current


def one_or_none(label: str, options: Iterable[T], *, name: str, **keywords: Any) -> T | None:
    """A menu that starts empty, and can be emptied again."""
    by_spelling = {str(option): option for option in options}
    current = read(name, by_spelling.__getitem__, None)
    st.selectbox(label, list(by_spelling.values()), index=None, **_bound(name, current), **keywords)
    return current


def some_of(label: str, options: Iterable[T], *, name: str, default: Iterable[T] = (), **keywords: Any) -> list[T]:
    by_spelling = {str(option): option for option in options}
    current = read(name, lambda linked: [by_spelling[item] for item in json.loads(linked)], list(default))
    binding = _bound(name, current, lambda chosen: json.dumps([str(item) for item in chosen], ensure_ascii=False))
    st.multiselect(label, list(by_spelling.values()), **binding, **keywords)
    return current


def number(label: str, *, name: str, **keywords: Any) -> float | None:
    current = read(name, float, None)
    st.number_input(label, value=None, step=1.0, format=text.EVERY_DIGIT, **_bound(name, current), **keywords)
    return current


def slider(label: str, low: float, high: float, *, name: str, default: float, **keywords: Any) -> float:
    current = max(low, min(read(name, float, default), high))
    st.slider(label, low, high, **_bound(name, current), **keywords)
    return current


def page(count: int, *, name: str, of: str) -> int:
    """The number of a list's page, from 1. `of` tells the list apart, so that another starts at its first page."""
    suffix = f"-{crc32(of.encode()):x}"
    spellings = {f"{number}{suffix}": number for number in range(1, count + 1)}
    current = spellings.get(view_state.current().choices.get(name, ""), 1)
    key = f"{name} {current}{suffix}"

    def turn() -> None:
        view_state.update({name: f"{view_state.widget_value(key)}{suffix}"})

    st.pagination(count, default=current, max_visible_pages=5, key=key, on_change=turn)
    return current


def words(label: str, *, name: str, closes_row: bool = False, **keywords: Any) -> str:
    """With `closes_row`, new words also put away the training row that was clicked."""
    current = read(name, str, "")

    def write(typed: str | None) -> None:
        view_state.update({name: typed or None}, row=None if closes_row else view_state.current().row)

    st.text_input(label, **view_state.bound(name, current, write), **keywords)
    return current


def toggle(label: str, *, name: str, **keywords: Any) -> bool:
    current = read(name, truth, False)
    st.toggle(label, **_bound(name, current), **keywords)
    return current


def expander(label: str, *, name: str, icon: str) -> DeltaGenerator | None:
    """None until it has been opened, since a closed one's contents take as long to draw as an open one's."""
    opened = st.expander(label, icon=f":material/{icon}:", **_bound(name, read(name, truth, False)))
    return opened if name in view_state.current().choices else None


def read(name: str, parse: Callable[[str], T], default: T) -> T:
    """The value in the link. One that cannot be parsed gets a warning, and the default takes its place."""
    linked = view_state.current().choices.get(name)
    if linked is None:
        return default
    try:
        return parse(linked)
    except (KeyError, TypeError, ValueError, OptionError):
        text.warnings([f"This link sets {name} to {text.short(linked)}, which is not offered here, so it is ignored."])
        return default


def truth(spelling: str) -> bool:
    return {"true": True, "false": False}[spelling.lower()]


def _bound(name: str, value: object, spell: Callable[[Any], str] = str) -> dict[str, Any]:
    def write(chosen: Any) -> None:
        view_state.update({name: None if chosen is None else spell(chosen) or None})

    return view_state.bound(name, value, write)
