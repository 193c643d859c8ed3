"""Which labels are wrong, and what should they be?"""

import streamlit as st

from datablame._service import OpenStudy, Review
from datablame.jobs.requests import LabelIssuesRequest
from datablame_app import samples, view_state
from datablame_app.components.labels import duplicate_sets, review_lists, review_queue
from datablame_app.components.shared import jobs, metric_choice, python_snippet, text, url_choice

STEPS = {
    "review": ("Review", "to_review(20)"),
    "rows": ("All rows", "label_issues()"),
    "annotators": ("Annotators", "annotators()"),
    "copies": ("Duplicates", "duplicates(near=True)"),
    "decisions": ("Decisions", "decisions()"),
}
"""Each step's title, and its call in Python."""


def show_corrections_alone(study: OpenStudy, review: Review) -> None:
    text.headline("A language model's texts have no label audit. What you drop or rewrite in Explain is kept here.")
    if not review.changes:
        st.page_link(**view_state.link("explain"), label="Go to Explain", icon=":material/arrow_forward:")
        return
    st.button("Undo the last change", icon=":material/undo:", on_click=text.showing_errors(review.undo))
    st.page_link(**view_state.link("repair"), label="Go to Repair", icon=":material/arrow_forward:")


study = view_state.open_study()
jobs.wait_for_model(study)
review = view_state.review(study)
if study.writes_texts:
    show_corrections_alone(study, review)
    st.stop()
unaided = jobs.result(study, LabelIssuesRequest(metric_choice.current(study)))
issues, annotators = review.issues(metric_choice.current(study)), review.annotators()
top = st.container()
text.warnings([*study.warnings, *(warning for warning in issues.warnings if warning != issues.summary)])

with (toolbar := st.container(horizontal=True, vertical_alignment="center", gap="xsmall")):
    titles = {key: title for key, (title, _) in STEPS.items() if key != "annotators" or annotators is not None}
    step = url_choice.pick("Step", titles)
if step not in ("annotators", "copies"):  # Those lead with a finding of their own.
    with top:
        text.headline(text.literal(issues.summary))
if step == "review":
    review_queue.show(study, review, issues, annotators, toolbar)
elif step == "rows":
    review_lists.show_all_rows(study, review, issues)
elif step == "annotators" and annotators is not None:
    review_lists.show_annotators(annotators, top)
elif step == "copies":
    duplicate_sets.show(study, review, top)
else:
    review_lists.show_decisions(study, review, issues)
if step != "copies":
    text.notices(issues.notes)

is_planted = samples.planted_errors(study)
if step == "review" and is_planted is not None:
    review_lists.show_planted_errors(review, is_planted, unaided)
python_snippet.show(study, f"study.{STEPS[step][1]}")
