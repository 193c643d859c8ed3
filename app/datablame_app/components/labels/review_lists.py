"""The lists beside the queue: all rows, the annotators, the decisions so far, and a sample's planted errors."""

import numpy as np
import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from datablame._service import LabelIssues, OpenStudy, Review
from datablame.plots import label_issues as plots
from datablame.plots.style import Array
from datablame_app import view_state
from datablame_app.components.labels import review_card, review_deck, review_queue
from datablame_app.components.shared import charts, tables, text, url_choice

_CHOSEN_ROW = "labels.row"


def show_all_rows(study: OpenStudy, review: Review, issues: LabelIssues) -> None:
    """Every row as a point, beside the most suspect of the selected ones. Recorded facts are only listed."""
    order, warnings = review.ranking(issues), [*study.warnings, *issues.warnings]
    if "surprise" in issues.table:
        findings = issues.table[["surprise"]]
    else:
        columns = [name for name in ("score", "harm", "suggested", "flagged", "consensus") if name in issues.table]
        findings = issues.table[columns].rename(columns={"score": "chance wrong"})
        training = study.data.train_positions
        selected = order[np.isin(order, training[view_state.selected_rows()])]
        undecided_first = order[np.argsort(np.isin(order, review.positions), kind="stable")]
        left, right = st.columns([2, 3], gap="medium")
        with left:
            chart = plots.score_against_harm(
                issues.table.iloc[training], charts.rows_of(study), review.loss, study.scale_of("loss"), issues.harm_to
            )
            charts.selectable(chart, "Suspicion against harm")
            st.caption(charts.SELECTION_HINT)
        with right:
            shown = selected if len(selected) else undecided_first
            review_deck.show(study, review, issues=issues, positions=shown[:1])
        charts.selected_rows(study, dict(findings.iloc[training].items()), warnings)
    tables.heading("Every label", lambda: issues.table.iloc[order], name="label-issues", warnings=warnings)
    tables.pages(
        order,
        lambda positions: review.rows(positions, findings.iloc[positions]),
        key="issues",
        alt="Every label, the most suspect first",
    )


def show_annotators(annotators: pd.DataFrame, top: DeltaGenerator) -> None:
    """The headline goes in `top`."""

    def review_one(line: int) -> None:
        view_state.update({review_queue.ANNOTATOR_CHOICE: str(annotators.index[line])}, step="review")

    with top:
        text.headline(_most_wrong_labels(annotators))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("The least reliable first. Click one to review only their labels.", width="stretch")
        tables.download(lambda: annotators, name="annotators")
    left, right = st.columns([2, 3], gap="medium")
    with left:
        charts.pickable(plots.annotators(annotators.head(12)), "The least reliable annotators", review_one)
    percent = annotators[["wrong_share", "low", "high"]].map("{:.0%}".format)
    shown = annotators[["rows"]].assign(wrong=percent["wrong_share"], range=percent["low"] + " to " + percent["high"])
    shown["most often gives"] = annotators["confusions"]
    with right:
        tables.show(shown, key="annotators", alt="Every annotator", visible=12, on_pick=review_one, is_preview=True)


def _most_wrong_labels(annotators: pd.DataFrame) -> str:
    wrong = annotators["wrong_share"] * annotators["rows"]
    worst, everyone = wrong.idxmax(), text.count(len(annotators), "annotator")
    if wrong.max() < 1:
        return f"None of the {everyone} is likely to have given a wrong label."
    counts = f"about **{wrong.max():,.0f}** of their {annotators['rows'][worst]:,}"
    opening = f"Of {everyone}, {text.strong(wrong.index[0])} is the least reliable, and"
    return f"{opening} {'' if worst == wrong.index[0] else text.strong(worst)} gave the most wrong labels: {counts}."


def show_decisions(study: OpenStudy, review: Review, issues: LabelIssues) -> None:
    decisions = review_card.decisions_in_words(review).to_frame("decision")[::-1]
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
            st.caption("Click one to change it.", width="stretch")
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
        review_deck.show(study, review, issues=issues, positions=chosen)


def show_planted_errors(review: Review, is_planted: Array, issues: LabelIssues) -> None:
    """`issues` is the audit before any answer."""
    order = review.ranking(issues)
    planted = {str(position): position for position in np.flatnonzero(is_planted).tolist()}
    marked = url_choice.read("labels.planted", planted.__getitem__, None)
    st.subheader("Planted errors found", anchor=False)
    left, right = st.columns([3, 2], gap="medium")
    with left:
        charts.pickable(
            plots.planted_errors_found(is_planted, order, review.positions, marked=marked),
            "Planted errors found against rows reviewed",
            lambda position: view_state.update({"labels.planted": str(position)}),
        )
    with right:
        if marked is None:
            st.caption("Each point is a planted error. Click one to see its row.")
            return
        place = int(np.flatnonzero(order == marked)[0]) + 1
        st.markdown(f"This planted error is number **{place:,}** by its chance of being wrong.")
        row = review.rows(np.array([marked]), issues.table[["suggested"]].iloc[[marked]])
        tables.show(row, key="planted", alt="The planted error", as_cards=True)
