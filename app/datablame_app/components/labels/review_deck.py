"""Rows to decide on, by keyboard or click.

Streamlit's own buttons lose the presses that come during a redraw. So the browser is dealt the next few rows, turns
them itself, and says which row each press was for. `assets/review_deck.js` is that side.
"""

import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np
import streamlit as st

from datablame import Error
from datablame._service import LabelIssues, OpenStudy, Review
from datablame.plots.style import Array
from datablame_app import resources, view_state
from datablame_app.components.labels import review_card

_DEALT_ROWS = 8
"""More than anyone decides while the server draws the page once."""
_KEY = "suspect"
_FRAME = '<div class="deck"><div class="bar"></div><div class="row" aria-live="polite"></div></div>'


@dataclass
class _Inbox:
    """A press may arrive twice, and in two threads, and must count once."""

    answered: dict[str, int] = field(default_factory=dict)
    """By sender, the number of the last press that was carried out."""
    on_show: dict[str, int | None] = field(default_factory=dict)
    """By queue, the row that the browser has turned to."""
    refusal: str = ""
    lock: threading.Lock = field(default_factory=threading.Lock)


def show(
    study: OpenStudy,
    review: Review,
    *,
    issues: LabelIssues,
    positions: Array,
    queue: str | None = None,
    random_rows: Collection[int] = (),
    message: str = "",
) -> None:
    """The first of these labelled rows, under the review's progress. In a named `queue`, a press turns to the next."""
    inbox = _inbox(study)
    answered, bar = dict(inbox.answered), _bar(review, issues)
    if inbox.refusal or message:
        role = "alert" if inbox.refusal else "status"
        bar += f'<p class="message" role="{role}">{escape(inbox.refusal or message)}</p>'
    dealt, cards = positions[:_DEALT_ROWS], []
    for position in dealt.tolist():
        head = review_card.question(
            study, review, issues=issues, position=position, can_skip=bool(queue), is_random=position in random_rows
        )
        cards.append({"position": position, "html": head + _similar_rows(study.id, position, study, review)})
    css, js = ((resources.folder("assets") / f"review_deck.{kind}").read_text("utf-8") for kind in ("css", "js"))
    deck = st.components.v2.component("review_deck", html=_FRAME, css=css, js=js, isolate_styles=False)
    is_flagged = bool(issues.flagged[dealt].all())
    deck(
        key=_KEY,
        data={"cards": cards, "bar": bar, "queue": queue, "is_flagged": is_flagged, "answered": answered},
        on_presses_change=lambda: _receive(study, review, inbox, view_state.widget_value(_KEY)["presses"]),
    )


def from_row_on_show(study: OpenStudy, queue: str, positions: Array) -> Array:
    """Each answer reorders the queue, and the row that the user is reading by then must stay in front."""
    is_shown = positions == _inbox(study).on_show.get(queue)
    return np.concatenate([positions[is_shown], positions[~is_shown]])


def _inbox(study: OpenStudy) -> _Inbox:
    return view_state.cached("review inbox", study.id, _Inbox)


def _bar(review: Review, issues: LabelIssues) -> str:
    last = review_card.last_step(review)
    undo = review_card.button("Undo", "undo", key="U", look="" if last else "idle")
    redo = review_card.button("Redo", "redo", key="R", look="" if review.history.can_redo else "idle")
    progress = f'<div class="progress">{_progress(review, issues)}</div>'
    return f'<div class="line">{progress}<span class="last quiet">{escape(last)}</span>{undo}{redo}</div>'


def _progress(review: Review, issues: LabelIssues) -> str:
    """The range of the count, over its band on a scale from no label to all; and the answers so far."""
    parts = [f"{review.checked:,} checked"]
    if "surprise" not in issues.table and review.checked:
        parts.append(f"hit rate {review.hits / review.checked:.0%} ({review.hits:,} changed)")
    others = {"in bulk": len(review.positions) - review.checked, "skipped": len(review.skipped)}
    words = " · ".join([*parts, *(f"{number:,} {name}" for name, number in others.items() if number)])
    if "surprise" in issues.table:
        return words
    count, rows = issues.count, len(issues.table)
    share = f"{count.low / rows:.0%} to {count.high / rows:.0%} of all labels are wrong"
    mark = "" if count.basis == "scores" else f'<i style="left: {count.estimate / rows:.2%}"></i>'
    band = f"margin-left: {count.low / rows:.2%}; width: {(count.high - count.low) / rows:.2%}"
    return (
        f'<div class="ends"><span>{share}</span><span>{words}</span></div>'
        f'<div class="track" title="{count.low:,} to {count.high:,} of all {rows:,} labels">'
        f'<div style="{band}"></div>{mark}</div>'
    )


def _receive(study: OpenStudy, review: Review, inbox: _Inbox, message: Mapping[str, Any]) -> None:
    """`review` is the one that the rows were dealt from, which knows what this tab has seen."""
    with inbox.lock:
        presses = [press for press in message["presses"] if press["number"] > inbox.answered.get(message["sender"], 0)]
        if presses:
            inbox.refusal, inbox.on_show = "", {message["queue"]: message["on_show"]}
        for press in presses:
            if press["action"] == "undo":  # The row comes back, to be decided again.
                inbox.on_show = {message["queue"]: view_state.review(study).last_row}
            try:
                _carry_out(study, review, press)
            except Error as error:
                inbox.refusal, inbox.on_show = str(error), {message["queue"]: press["position"]}
            inbox.answered[message["sender"]] = press["number"]


def _carry_out(study: OpenStudy, review: Review, press: Mapping[str, Any]) -> None:
    match press["action"]:
        case "undo":
            review.undo()
        case "redo":
            review.redo()
        case "relabel":
            review.decide([press["position"]], "relabel", [review_card.label_from(study, press["label"])])
        case "keep" | "drop" | "skip" | "reopen" as action:
            review.decide([press["position"]], action)


@st.cache_data(max_entries=4 * _DEALT_ROWS, show_spinner=False)
def _similar_rows(study_id: str, position: int, _study: OpenStudy, _review: Review) -> str:
    """Thumbnails are slow to make, and most rows of a deal were in the last one."""
    return review_card.similar_rows(_study, _review, position)
