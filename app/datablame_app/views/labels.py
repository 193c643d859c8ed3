"""Which labels are wrong, and what should they be?"""

import numpy as np
import streamlit as st

from datablame._service import LabelIssues, OpenStudy, Review
from datablame.jobs.requests import LabelIssuesRequest
from datablame.plots import label_issues as plots
from datablame.plots.style import Array
from datablame_app import samples, view_state
from datablame_app.components.labels import duplicate_sets, review_decisions, review_deck, review_export, review_queue
from datablame_app.components.shared import charts, jobs, metric_choice, python_snippet, tables, text, url_choice

STEPS = {"review": "Review", "rows": "All rows", "copies": "Duplicates", "decisions": "Decisions", "finish": "Finish"}
ORDERS = {"score": "Most likely wrong first", "harm": "Most harmful first", "unflagged": "Past the flagged rows"}


def show_all_rows(study: OpenStudy, review: Review, *, issues: LabelIssues, order: Array) -> None:
    """Every row as a point, beside the most suspect of the selected ones."""
    training = study.data.train_positions
    selected = order[np.isin(order, training[view_state.selected_rows()])]
    left, right = st.columns([2, 3], gap="medium")
    with left:
        chart = plots.score_against_harm(
            issues.table.iloc[training], charts.rows_of(study), loss=review.loss, metric=issues.harm_to
        )
        charts.selectable(chart, "Suspicion against harm")
        st.caption(charts.SELECTION_HINT)
    with right:
        shown = (selected if len(selected) else order)[:1]
        review_deck.show(study, review, issues=issues, positions=shown, bar=review_queue.bar(review, issues))
    warnings = [*study.warnings, *issues.warnings]
    findings = issues.table[["score", "harm", "suggested", "flagged"]].rename(columns={"score": "chance wrong"})
    charts.selected_rows(study, dict(findings.iloc[training].items()), warnings)
    tables.heading("Every label", lambda: issues.table.iloc[order], name="label-issues", warnings=warnings)
    tables.pages(
        order,
        lambda positions: review.rows(positions, findings.iloc[positions]),
        key="issues",
        alt="Every label, the most suspect first",
    )


def show_planted_errors(review: Review, is_planted: Array, *, issues: LabelIssues, order: Array) -> None:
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
        st.markdown(f"This planted error is number **{place:,}** in the queue.")
        row = review.rows(np.array([marked]), issues.table[["suggested"]].iloc[[marked]])
        tables.show(row, key="planted", alt="The planted error", as_cards=True)


def show_corrections_alone(study: OpenStudy, review: Review) -> None:
    text.headline("A language model's texts have no label audit. What you drop or rewrite in Explain is kept here.")
    if not review.changes:
        st.page_link(**view_state.link("explain"), label="Go to Explain", icon=":material/arrow_forward:")
        return
    st.button("Undo the last change", icon=":material/undo:", on_click=text.showing_errors(review.undo))
    review_export.show(study, review)


study = view_state.open_study()
jobs.wait_for_model(study)
review = view_state.review(study)
if study.writes_texts:
    show_corrections_alone(study, review)
    st.stop()
issues = jobs.result(study, LabelIssuesRequest(metric_choice.current(study)))
text.headline(text.literal(issues.summary))
text.warnings(study.warnings)

order_by = "score"
with st.container(horizontal=True, vertical_alignment="center"):
    step = url_choice.pick("Step", STEPS)
    st.space("stretch")
    if step in ("review", "rows"):
        order_by = url_choice.one_of(
            "Order", ORDERS, name="labels.order", format_func=ORDERS.get, label_visibility="collapsed", width=220
        )
    order = review.order(issues, order_by)
    if step == "review":
        review_queue.accept_many_button(review, issues, order)

if step == "review":
    review_queue.show(study, review, issues=issues, order=order, past_flagged=order_by == "unflagged")
elif step == "rows":
    show_all_rows(study, review, issues=issues, order=order)
elif step == "copies":
    duplicate_sets.show(study, review)
elif step == "decisions":
    review_decisions.show(study, review, issues)
else:
    review_export.show(study, review)
text.notices(issues.notes)

is_planted = samples.planted_errors(study)
if step in ("review", "finish") and is_planted is not None:
    show_planted_errors(review, is_planted, issues=issues, order=order)
python_snippet.show(
    study,
    "study.label_issues()",
    "study.duplicates(near=True)",
    "study.decisions()",
    python_snippet.call("export", review.file_name),
    python_snippet.call("what_if", measure=metric_choice.current(study)) + '.attrs["gain"]',
)
