"""The queue of rows to decide on: its order, whose labels it asks about, and what to do next."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from datablame._service import CHECKS, LabelIssues, OpenStudy, Review
from datablame.plots.style import Array
from datablame_app import view_state
from datablame_app.components.labels import review_deck
from datablame_app.components.shared import text, url_choice

ANNOTATOR_CHOICE, _ORDER_CHOICE = "labels.annotator", "labels.order"
_ORDERS = {
    "informative": "What teaches most",
    "likeliest": "Likeliest mistakes",
    "harm": "Most harmful mistakes",
    "random": "Random rows",
}


@dataclass(frozen=True)
class _Choice:
    order: str
    annotator: Hashable | None


def show(
    study: OpenStudy, review: Review, issues: LabelIssues, annotators: pd.DataFrame | None, toolbar: DeltaGenerator
) -> None:
    if "surprise" in issues.table:
        _show_deck(study, review, issues, _Choice("surprise", None), review.queue("surprise"))
        return
    with toolbar:
        st.space("stretch")
        choice = _choose(annotators)
        queue = review.queue(choice.order, choice.annotator, issues)
        if issues.count.basis != "known" and issues.count.sample_size < CHECKS and choice != _Choice("random", None):
            st.button(
                f"Check {text.count(CHECKS - issues.count.sample_size, 'random row')}",
                icon=":material/casino:",
                help="Only random rows can tell how many labels are wrong.",
                on_click=view_state.update,
                args=({_ORDER_CHOICE: "random", ANNOTATOR_CHOICE: None},),
            )
        _accept_many_button(review, issues, queue)
    _show_deck(study, review, issues, choice, queue)


def _choose(annotators: pd.DataFrame | None) -> _Choice:
    order = url_choice.one_of(
        "Order", _ORDERS, name=_ORDER_CHOICE, format_func=_ORDERS.get, label_visibility="collapsed", width=200
    )
    if annotators is None:
        return _Choice(order, None)
    annotator = url_choice.one_or_none(
        "Annotator",
        sorted(annotators.index.tolist(), key=str),
        name=ANNOTATOR_CHOICE,
        placeholder="All annotators",
        label_visibility="collapsed",
        width=190,
    )
    return _Choice(order, annotator)


def _show_deck(study: OpenStudy, review: Review, issues: LabelIssues, choice: _Choice, queue: Array) -> None:
    queue = review_deck.from_row_on_show(study, str(choice), queue)
    is_flagged = issues.flagged[queue]
    message = _advice(review, issues, choice, queue)
    if choice.order in ("likeliest", "harm") and is_flagged[:1].any():
        queue = queue[np.logical_and.accumulate(is_flagged)]  # Quick keys must not run on into the other rows.
    is_sampling = choice.order in ("informative", "random") and choice.annotator is None
    review_deck.show(
        study,
        review,
        issues=issues,
        positions=queue,
        queue=str(choice),
        random_rows=review.queue("random")[: 8 if choice.order == "random" else 2] if is_sampling else (),
        message=message,
    )


def _advice(review: Review, issues: LabelIssues, choice: _Choice, queue: Array) -> str:
    if not len(queue):
        whose = "" if choice.annotator is None else " of this annotator"
        return f"Every row{whose} is decided. Repair has the corrected data."
    if queue[0] in review.skipped:
        verb = "comes" if len(queue) == 1 else "come"
        return f"The {text.count(len(queue), 'row')} that you skipped {verb} round again."
    has_flagged = issues.flagged[np.setdiff1d(queue, np.r_[review.skipped, review.positions])].any()
    if choice == _Choice("random", None):
        done = issues.count.sample_size
        if done < CHECKS:
            return f"{done} of {CHECKS} random checks are done. Answer each as it comes, however easy or hard."
        return f"{done} random checks are done. Go on to narrow the count, or choose another order to mend labels."
    if not issues.count.review_pays and choice.order != "surprise":
        return "Repair takes the remaining suggestions." if has_flagged else ""
    if choice.order in ("likeliest", "harm") and issues.flagged.any() and not has_flagged:
        return "No flagged row is left here. Go to Repair, or go on with the next most suspect."
    return ""


def _accept_many_button(review: Review, issues: LabelIssues, queue: Array) -> None:
    with st.popover("Accept many", icon=":material/done_all:"):
        percent = st.slider("Flagged rows that are at least this likely wrong", 50, 99, value=90, format="%d%%")
        is_accepted = issues.flagged & (issues.table["score"].to_numpy() >= percent / 100)
        accepted = np.setdiff1d(queue[is_accepted[queue]], review.positions)
        st.caption("These teach the audit nothing, and are not in the hit rate. Some come back as random checks.")
        st.button(
            f"Relabel {text.count(len(accepted), 'row')} as suggested",
            key="accept-many",
            disabled=not len(accepted),
            on_click=text.showing_errors(review.decide),
            args=(accepted.tolist(), "relabel", issues.table["suggested"].iloc[accepted].tolist()),
            kwargs={"bulk": True},
        )
