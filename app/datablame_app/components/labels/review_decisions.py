"""The decisions so far, each of which can be opened and changed."""

import numpy as np
import pandas as pd
import streamlit as st

from datablame._service import LabelIssues, OpenStudy, Review
from datablame.plots.style import Array
from datablame_app import view_state
from datablame_app.components.labels import review_card, review_deck, review_queue
from datablame_app.components.shared import tables, url_choice

_CHOSEN_ROW = "labels.row"


def show(study: OpenStudy, review: Review, issues: LabelIssues) -> None:
    decided = zip(review.decided["action"], review.decided["new_label"], strict=True)
    words = ["skipped"] * len(review.skipped) + [review_card.in_words(*decision) for decision in decided]
    decisions = pd.DataFrame({"decision": words}, np.r_[review.skipped, review.positions])[::-1]
    listed = decisions.index.to_numpy()
    ids = study.data.labelled.ids

    def find(row_id: str) -> Array:
        return np.array([[str(one) for one in ids.tolist()].index(row_id)])

    chosen = url_choice.read(_CHOSEN_ROW, find, listed[:1])
    if not len(chosen):
        st.info("Nothing is decided yet. What you decide under Review is listed here.", icon=":material/info:")
        return

    def rows(positions: Array) -> pd.DataFrame:
        return review.rows(positions, decisions.loc[positions])

    left, right = st.columns([1, 2], gap="medium")
    with left:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption("The latest first, then those skipped. Click one to change it.", width="stretch")
            tables.download(lambda: rows(listed), name="decisions")
        tables.pages(
            listed,
            rows,
            key=f"decisions {hash(listed.tobytes())}",
            alt="Your decisions, the latest first",
            visible=12,
            on_pick=lambda position: view_state.update({_CHOSEN_ROW: str(ids[[position]].tolist()[0])}),
        )
    with right:
        bar = review_queue.bar(review, issues)
        review_deck.show(study, review, issues=issues, positions=chosen, bar=bar)
