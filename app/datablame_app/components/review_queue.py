"""The queue of suspect labels: one row at a time, by keyboard or click."""

from typing import Any, Literal

import numpy as np
import pandas as pd
import streamlit as st

from datablame._service import OpenStudy, Review
from datablame.plots.style import Array
from datablame_app import view_state
from datablame_app.components import tables, text

_MAX_CLASS_BUTTONS = 10


def show(study: OpenStudy, review: Review, *, issues: pd.DataFrame, order: Array) -> None:
    skipped = view_state.memory().skipped_rows
    waiting = review.waiting(order, skipped)
    with st.container(horizontal=True, vertical_alignment="center"):
        _show_progress(review, issues)
        _accept_many_button(review, issues, waiting)
        st.button(
            "Undo",
            key=f"undo {review.last_batch}",
            icon=":material/undo:",
            shortcut="U",
            disabled=review.last_batch is None,
            on_click=text.showing_errors(review.undo),
        )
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
        _describe(issues.index[position], issue)
        _decision_buttons(review, position, issue=issue, classes=study.data.classes.tolist())
        rows = study.data.labelled.shown(np.r_[position, review.similar(position)])
        tables.show(
            rows, key="similar", alt="The row and the rows most like it", visible=len(rows), first_row_name="this row"
        )
        st.caption("The row under review, then the rows most like it with their labels.")


def _show_progress(review: Review, issues: pd.DataFrame) -> None:
    is_flagged = issues["flagged"].to_numpy()
    flagged = int(is_flagged.sum())
    reviewed = len(review.positions)
    flagged_reviewed = int(is_flagged[review.positions].sum())
    if flagged:
        words = f"{flagged_reviewed:,} of {text.count(flagged, 'flagged row')} reviewed"
        if reviewed > flagged_reviewed:
            words += f", and {reviewed - flagged_reviewed:,} more"
    else:
        words = f"{text.count(reviewed, 'row')} reviewed"
    if reviewed:
        words += f" · hit rate {review.changes / reviewed:.0%} ({review.changes:,} changed)"
    st.progress(flagged_reviewed / max(flagged, 1), words)


def _accept_many_button(review: Review, issues: pd.DataFrame, waiting: Array) -> None:
    with st.popover("Accept many", icon=":material/done_all:"):
        percent = st.slider("Flagged rows that are at least this likely wrong", 50, 99, value=90, format="%d%%")
        is_accepted = (issues["flagged"] & (issues["score"] >= percent / 100)).to_numpy()
        accepted = waiting[is_accepted[waiting]]
        st.button(
            f"Relabel {text.count(len(accepted), 'row')} as suggested",
            key="accept-many",
            disabled=not len(accepted),
            on_click=text.showing_errors(review.decide),
            args=(accepted.tolist(), "relabel", issues["suggested"].iloc[accepted].tolist()),
        )


def _describe(row_id: object, issue: dict[Any, Any]) -> None:
    st.markdown(
        f"Row {text.strong(row_id)} is labelled {text.strong(issue['label'])}. "
        f"{'Suggested' if issue['flagged'] else 'Next likeliest'}: "
        f"{text.strong(issue['alternative'])} :gray-badge[{text.chance(issue['score'])} likely wrong]"
    )
    reason = issue["reason"]
    if not np.isnan(issue["harm"]):
        verb = "lower" if issue["harm"] > 0 else "raise"
        reason += f" Changing it would {verb} the test loss by about {abs(issue['harm']):.2g}."
    st.caption(text.literal(reason))


def _decision_buttons(review: Review, position: int, *, issue: dict[Any, Any], classes: list[Any]) -> None:
    """Each key holds the row's position, so that a second press cannot decide a row that was never shown."""

    def button(
        label: str,
        action: str,
        *,
        shortcut: str,
        new_label: Any = None,
        look: Literal["primary", "secondary", "tertiary"],
    ) -> None:
        st.button(
            label,
            key=f"decide {position} {label} {shortcut}",
            shortcut=shortcut,
            type=look,
            on_click=text.showing_errors(review.decide),
            args=([position], action, None if new_label is None else [new_label]),
        )

    with st.container(horizontal=True, vertical_alignment="center"):
        button(
            f"Relabel as {text.literal(text.short(issue['alternative']))}",
            "relabel",
            shortcut="A",
            new_label=issue["alternative"],
            look="primary" if issue["flagged"] else "secondary",
        )
        button("Keep", "keep", shortcut="K", look="secondary")
        button("Drop", "drop", shortcut="D", look="secondary")
        skip = view_state.memory().skipped_rows.append
        st.button("Skip", key=f"skip {position}", shortcut="S", type="tertiary", on_click=skip, args=(position,))
        if not classes or len(classes) > _MAX_CLASS_BUTTONS:
            _other_label_field(review, position, classes)
    if 2 < len(classes) <= _MAX_CLASS_BUTTONS:
        with st.container(horizontal=True, vertical_alignment="center"):
            for number, name in enumerate(classes, 1):
                label = text.literal(text.short(name))
                button(label, "relabel", shortcut=str(number % 10), new_label=name, look="tertiary")


def _other_label_field(review: Review, position: int, classes: list[Any]) -> None:
    key = f"another {position} {review.last_batch}"

    def relabel() -> None:
        if (new_label := view_state.widget_value(key)) is not None:
            review.decide([position], "relabel", [new_label])

    common: dict[str, Any] = {
        "key": key,
        "placeholder": "Another label",
        "label_visibility": "collapsed",
        "width": 200,
        "on_change": text.showing_errors(relabel),
    }
    if classes:
        st.selectbox("Another label", classes, index=None, format_func=str, **common)
    else:
        st.number_input("Another label", value=None, format="%g", **common)
