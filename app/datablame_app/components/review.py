"""The queue of suspect labels: one row at a time, by keyboard or click."""

from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from datablame import _service as service
from datablame_app import state
from datablame_app.charts.points import Array
from datablame_app.components import tables, text

_CLASS_KEYS = 10


def queue(opened: service.Opened, review: service.Review, issues: pd.DataFrame, order: Array) -> None:
    skipped = state.notes("skipped")
    waiting = review.waiting(order, skipped)
    _progress(review, issues, waiting)
    if not len(waiting):
        st.success("Every row is reviewed or skipped. Finish has the corrected data.", icon=":material/done_all:")
        if skipped:
            st.button("Go back to the skipped rows", on_click=skipped.clear)
        return
    position = int(waiting[0])
    issue = issues.iloc[[position]].to_dict("records")[0]
    if not issue["flagged"]:
        st.info("No flagged row is left. Finish, or go on with the next most suspect.", icon=":material/done_all:")
    with st.container(border=True, key="suspect"):
        way = "lower" if issue["harm"] > 0 else "raise"
        harm = (
            ""
            if np.isnan(issue["harm"])
            else f" Changing it would {way} the test loss by about {abs(issue['harm']):.2g}."
        )
        st.markdown(
            f"Row {text.strong(issues.index[position])} is labelled {text.strong(issue['label'])}. "
            f"{'Suggested' if issue['flagged'] else 'Next likeliest'}: "
            f"{text.strong(issue['alternative'])} :gray-badge[{text.chance(issue['score'])} likely wrong]"
        )
        st.caption(text.literal(issue["reason"] + harm))
        _buttons(opened, review, position, issue)
        rows = opened.data.labelled.shown(np.r_[position, review.similar(position)])
        tables.show(rows, "similar", "The row and the rows most like it", visible=len(rows), lead="this row")
        st.caption("The row under review, then the rows most like it with their labels.")


def _progress(review: service.Review, issues: pd.DataFrame, waiting: Array) -> None:
    flagged = issues["flagged"].to_numpy()
    done, total, reviewed = int(flagged[review.positions].sum()), int(flagged.sum()), len(review.positions)
    words = f"{done:,} of {text.count(total, 'flagged row')} reviewed" + f", and {reviewed - done:,} more" * (
        reviewed > done
    )
    words = words if total else f"{text.count(reviewed, 'row')} reviewed"
    words += f" · hit rate {review.changes / reviewed:.0%} ({review.changes:,} changed)" if reviewed else ""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.progress(done / total if total else 0.0, words)
        with st.popover("Accept many", icon=":material/done_all:"):
            least = st.slider("Flagged rows that are at least this likely wrong", 50, 99, 90, format="%d%%")
            many = waiting[flagged[waiting] & (issues["score"].to_numpy()[waiting] >= least / 100)]
            st.button(
                f"Relabel {text.count(len(many), 'row')} as suggested",
                key="accept-many",
                disabled=not len(many),
                on_click=lambda: _decide(review, many.tolist(), "relabel", issues["suggested"].iloc[many].tolist()),
            )
        st.button(
            "Undo",
            key=f"undo {review.last_batch}",
            icon=":material/undo:",
            shortcut="U",
            disabled=review.last_batch is None,
            on_click=text.guarded(review.undo),
        )


def _buttons(opened: service.Opened, review: service.Review, position: int, issue: dict[Any, Any]) -> None:
    """Each key holds the row's place, so that a second press cannot decide a row that was never shown."""

    def button(title: str, shortcut: str | None, action: str, new: Any = None, **look: Any) -> None:
        arguments = (review, [position], action, None if new is None else [new])
        st.button(
            title,
            key=f"decide {position} {title} {shortcut}",
            shortcut=shortcut,
            on_click=_decide,
            args=arguments,
            **look,
        )

    classes = opened.data.classes.tolist()
    with st.container(horizontal=True, vertical_alignment="center"):
        button(
            f"Relabel as {text.literal(text.cell(issue['alternative']))}",
            "A",
            "relabel",
            issue["alternative"],
            type="primary" if issue["flagged"] else "secondary",
        )
        button("Keep", "K", "keep")
        button("Drop", "D", "drop")
        st.button(
            "Skip",
            key=f"skip {position}",
            shortcut="S",
            type="tertiary",
            on_click=state.notes("skipped").append,
            args=(position,),
        )
        if not classes or len(classes) > _CLASS_KEYS:
            key = f"another {position} {review.last_batch}"
            field: dict[str, Any] = {
                "key": key,
                "placeholder": "Another label",
                "label_visibility": "collapsed",
                "width": 200,
                "on_change": lambda: (
                    state.widget(key) is None or _decide(review, [position], "relabel", [state.widget(key)])
                ),
            }
            if classes:
                st.selectbox("Another label", classes, None, str, **field)
            else:
                st.number_input("Another label", value=None, format="%g", **field)
    if 2 < len(classes) <= _CLASS_KEYS:
        with st.container(horizontal=True, vertical_alignment="center"):
            for number, name in enumerate(classes, 1):
                button(text.literal(text.cell(name)), str(number % 10), "relabel", name, type="tertiary")


@text.guarded
def _decide(review: service.Review, positions: list[int], action: Any, new: list[Any] | None) -> None:
    review.decide(positions, action, new)
