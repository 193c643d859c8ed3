"""Words on the page. Streamlit renders Markdown nearly everywhere, and a user's text must stay text."""

import re
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, ParamSpec

import streamlit as st

from datablame import Error, wording
from datablame.remarks import Remark, Remedy
from datablame_app import remedies, view_state

P = ParamSpec("P")
EVERY_DIGIT = "%f"
"""The format of a number's field. The browser adds no zeros to it, and %g would cut 1234567 short."""
count = wording.counted
# Streamlit makes links, emoji and arrows of these even when they are escaped. Only a code span stops it.
_NEEDS_CODE_SPAN = re.compile(r"://|www\.|\w@\w|:[\w+/-]+[:\[]|^(<->|->|<-|--|>=|<=|~=)$", re.IGNORECASE)


def literal(value: object) -> str:
    """Markdown that shows this value as it is."""
    return " ".join(map(_literal_word, str(value).split()))


def strong(value: object) -> str:
    return f"**{literal(short(value)) or '(empty)'}**"


def with_strong(sentence: str, part: str = "") -> str:
    """Markdown for a sentence from the engine, with one part of it in bold."""
    before, found, after = sentence.partition(f" {part}") if part else (sentence, "", "")
    if not found:
        return from_engine(sentence)
    space = " " if after[:1].isspace() else ""
    return f"{literal(before)} **{literal(part)}**{space}{literal(after)}"


def short(value: Any, max_length: int = 60) -> str:
    """A label or a score, short enough for a sentence."""
    is_fraction = isinstance(value, Real) and not isinstance(value, Integral)
    return wording.shortened(wording.figure(value) if is_fraction else str(value), max_length)


def from_engine(message: object) -> str:
    """Markdown for a note, a warning or an error."""
    return literal(remedies.in_words(message, _as_field))


def chance(value: float) -> str:
    if value > 0.99:
        return "over 99%"
    return "under 1%" if value < 0.01 else f"{value:.0%}"


def showing_errors(callback: Callable[P, object]) -> Callable[P, None]:
    """A widget's callback runs before the page does, and so outside the page's handling of errors."""

    def run(*values: P.args, **options: P.kwargs) -> None:
        try:
            callback(*values, **options)
        except Error as problem:
            error(problem)

    return run


def headline(markdown: str) -> None:
    """The sentence that a page leads with. The caller has escaped whatever came from the user."""
    st.container(key="finding").markdown(markdown)


def error(problem: object) -> None:
    st.error(from_engine(problem), icon=":material/error:")


def notices(texts: Sequence[object]) -> None:
    if texts:
        st.caption("  \n".join(f":material/info: {from_engine(notice)}" for notice in texts))


def warnings(texts: Sequence[object]) -> None:
    for warning in texts:
        st.warning(from_engine(warning), icon=":material/warning:")


def remarks(remarks: Sequence[Remark]) -> None:
    """The warnings, and then the others."""
    warnings([remark for remark in dict.fromkeys(remarks) if remark.level == "warning"])
    notices([remark for remark in dict.fromkeys(remarks) if remark.level != "warning"])


def _literal_word(word: str) -> str:
    if _NEEDS_CODE_SPAN.search(word):
        return f"` {word.replace('`', 'ˋ')} `"
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", word)


def _as_field(remedy: Remedy) -> str:
    if remedy.setting == "trust" and view_state.owner():
        return "open it on your own computer. This shared server runs no uploaded code"
    return remedies.as_field(remedy)
