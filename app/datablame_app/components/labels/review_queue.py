"""The queue of suspect labels, with the review's progress, Undo and Redo."""

from html import escape

import streamlit as st

from datablame._service import LabelIssues, OpenStudy, Review
from datablame.plots.style import Array
from datablame_app.components.labels import review_card, review_deck
from datablame_app.components.shared import text


def show(study: OpenStudy, review: Review, *, issues: LabelIssues, order: Array, past_flagged: bool) -> None:
    """The flagged rows go round until each is decided, unless the user has asked to go past them."""
    is_flagged = issues.flagged[order]
    flagged, others = review.waiting(order[is_flagged]), review.waiting(order[~is_flagged])
    queue = others if not len(flagged) or (past_flagged and len(others)) else flagged
    if not len(queue):
        message = "Every row is decided. Finish has the corrected data."
    elif queue[0] in review.skipped:
        verb = "comes" if len(queue) == 1 else "come"
        message = f"The {text.count(len(queue), 'row')} that you skipped {verb} round again."
    elif is_flagged.any() and not len(flagged):
        message = "Every flagged row is decided. Finish, or go on with the next most suspect."
    else:
        message = ""
    top = bar(review, issues) + (message and f'<p class="message">{message}</p>')
    review_deck.show(study, review, issues=issues, positions=queue, bar=top, is_queue=True)


def bar(review: Review, issues: LabelIssues) -> str:
    """HTML for the top of the deck."""
    last_step = review.last_step
    if len(last_step) == 1:
        done = review_card.in_words(*last_step[["action", "new_label"]].iloc[0])
        last = f"Row {text.short(last_step.index[0])} {done}"
    else:
        last = f"{len(last_step):,} rows at once" if len(last_step) else ""
    undo = review_card.button("Undo", "undo", key="U", look="" if len(last_step) else "idle")
    redo = review_card.button("Redo", "redo", key="R", look="" if review.history.can_redo else "idle")
    return (
        f'<div class="line">{_progress(review, issues)}<span class="last quiet">{escape(last)}</span>{undo}{redo}</div>'
    )


def accept_many_button(review: Review, issues: LabelIssues, order: Array) -> None:
    with st.popover("Accept many", icon=":material/done_all:"):
        percent = st.slider("Flagged rows that are at least this likely wrong", 50, 99, value=90, format="%d%%")
        is_accepted = (issues.table["flagged"] & (issues.table["score"] >= percent / 100)).to_numpy()
        accepted = review.waiting(order[is_accepted[order]])
        st.button(
            f"Relabel {text.count(len(accepted), 'row')} as suggested",
            key="accept-many",
            disabled=not len(accepted),
            on_click=text.showing_errors(review.decide),
            args=(accepted.tolist(), "relabel", issues.table["suggested"].iloc[accepted].tolist()),
            kwargs={"bulk": True},
        )


def _progress(review: Review, issues: LabelIssues) -> str:
    is_flagged = issues.flagged
    flagged = int(is_flagged.sum())
    reviewed = len(review.positions)
    flagged_reviewed = int(is_flagged[review.positions].sum())
    if flagged:
        words = f"{flagged_reviewed:,} of {text.count(flagged, 'flagged row')} reviewed"
        if reviewed > flagged_reviewed:
            words += f", and {reviewed - flagged_reviewed:,} more"
    else:
        words = f"{text.count(reviewed, 'row')} reviewed"
    if len(review.skipped):
        words += f" · {len(review.skipped):,} skipped"
    if review.checked:
        words += f" · hit rate {review.hits / review.checked:.0%} ({review.hits:,} changed)"
    track = f'<div class="track"><div style="width: {flagged_reviewed / max(flagged, 1):.1%}"></div></div>'
    return f'<div class="progress">{words}{track}</div>'
