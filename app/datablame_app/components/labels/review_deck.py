"""Rows to decide on, by keyboard or click.

Streamlit's own buttons lose the presses that come during a redraw. So the browser is dealt the next few rows, turns
them itself, and says which row each press was for. `assets/review_deck.js` is that side.
"""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from html import escape
from typing import Any

import streamlit as st

from datablame import Error
from datablame._service import LabelIssues, OpenStudy, Review
from datablame.plots.style import Array
from datablame_app import resources, view_state
from datablame_app.components.labels import review_card, similar_rows

_DEALT_ROWS = 8
_KEY = "suspect"
_FRAME = '<div class="deck"><div class="bar"></div><div class="row" aria-live="polite"></div></div>'


@dataclass
class _Inbox:
    """A press may arrive twice, and in two threads, and must count once."""

    answered: dict[str, int] = field(default_factory=dict)
    """By sender, the number of the last press that was carried out."""
    refusal: str = ""
    lock: threading.Lock = field(default_factory=threading.Lock)


def show(
    study: OpenStudy, review: Review, *, issues: LabelIssues, positions: Array, bar: str = "", is_queue: bool = False
) -> None:
    """The first of these labelled rows, under `bar`, which is HTML. In a queue, a press turns to the next."""
    inbox = view_state.cached("review inbox", study.id, _Inbox)
    answered = dict(inbox.answered)
    if inbox.refusal:
        bar += f'<p class="message" role="alert">{escape(inbox.refusal)}</p>'
    cards = []
    for position, rows in _similar_rows(study, review, positions[:_DEALT_ROWS].tolist()).items():
        head = review_card.html(study, review, issues=issues, position=position, can_skip=is_queue)
        cards.append({"position": position, "html": head + rows})
    deck = st.components.v2.component(
        "review_deck", html=_FRAME, css=_asset("review_deck.css"), js=_asset("review_deck.js"), isolate_styles=False
    )
    is_flagged = bool(issues.table["flagged"].iloc[positions[:1]].any())
    deck(
        key=_KEY,
        data={"cards": cards, "bar": bar, "is_queue": is_queue, "is_flagged": is_flagged, "answered": answered},
        on_presses_change=lambda: _receive(study, inbox, view_state.widget_value(_KEY)["presses"]),
    )


def _receive(study: OpenStudy, inbox: _Inbox, message: Mapping[str, Any]) -> None:
    with inbox.lock:
        presses = [press for press in message["presses"] if press["number"] > inbox.answered.get(message["sender"], 0)]
        if presses:
            inbox.refusal = ""
        for press in presses:
            try:
                _carry_out(study, press)
            except Error as error:
                inbox.refusal = str(error)
            inbox.answered[message["sender"]] = press["number"]


def _carry_out(study: OpenStudy, press: Mapping[str, Any]) -> None:
    review = view_state.review(study)
    match press["action"]:
        case "undo":
            review.undo()
        case "redo":
            review.redo()
        case "relabel":
            review.decide([press["position"]], "relabel", [review_card.label_from(study, press["label"])])
        case "keep" | "drop" | "skip" | "reopen" as action:
            review.decide([press["position"]], action)


def _similar_rows(study: OpenStudy, review: Review, positions: Sequence[int]) -> dict[int, str]:
    """HTML by position. Thumbnails are slow to make, so those of the last deal are used again."""
    dealt: dict[int, str] = view_state.cached("dealt rows", study.id, dict)
    last_deal = dict(dealt)
    rows = {position: last_deal.get(position) or similar_rows.html(study, review, position) for position in positions}
    dealt.clear()
    dealt.update(rows)
    return rows


@cache
def _asset(name: str) -> str:
    return (resources.folder("assets") / name).read_text("utf-8")
