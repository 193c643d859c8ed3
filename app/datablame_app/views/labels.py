"""Which labels are wrong, and what should they be?"""

import numpy as np
import streamlit as st

from datablame._service import Review
from datablame.jobs.requests import DuplicatesRequest, LabelIssuesRequest
from datablame.plots import label_issues as plots
from datablame_app import samples, view_state
from datablame_app.components import (
    charts,
    headlines,
    jobs,
    python_snippet,
    review_export,
    review_queue,
    tables,
    text,
    url_choice,
)

STEPS = {"review": "Review", "rows": "All rows", "finish": "Finish"}
ORDERS = {"score": "Most likely wrong first", "harm": "Most harmful first"}

study = view_state.open_study()
jobs.wait_for_model(study)
issues = jobs.result(study, LabelIssuesRequest())
duplicates = jobs.result(study, DuplicatesRequest())
review = Review(study)
warnings = issues.attrs["warnings"]
text.headline(headlines.label_issues(issues))
text.warnings([warning for warning in warnings if warning != issues.attrs["summary"]])
text.notices(issues.attrs["notes"])

with st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="distribute"):
    step = url_choice.pick("Step", STEPS)
    order_by = st.segmented_control(
        "Order",
        list(ORDERS),
        default="score",
        required=True,
        format_func=ORDERS.__getitem__,
        key="label order",
        persist_state="session",
        label_visibility="collapsed",
    )
order = review.order(issues, str(order_by))

if step == "review":
    review_queue.show(study, review, issues=issues, order=order)
elif step == "finish":
    review_export.show(study, review)
else:
    findings = issues[["score", "harm", "suggested", "flagged"]].rename(columns={"score": "chance wrong"})
    training = study.data.train_positions
    charts.selectable(plots.score_against_harm(issues.iloc[training], charts.rows_of(study)), "Suspicion against harm")
    st.caption(charts.SELECTION_HINT)
    charts.selected_rows(study, dict(findings.iloc[training].items()), warnings)
    tables.heading("Every label", lambda: issues.iloc[order], name="label-issues", warnings=warnings)
    tables.pages(
        order,
        lambda positions: review.rows(positions, findings.iloc[positions]),
        key="issues",
        alt="Every label, the most suspect first",
    )

if len(duplicates):
    with st.expander(" ".join(duplicates.attrs["notes"]), icon=":material/content_copy:"):
        duplicate_positions = study.data.labelled.ids.get_indexer(duplicates.index)
        tables.paged(
            "Identical rows",
            np.arange(len(duplicates)),
            lambda lines: review.rows(duplicate_positions[lines], duplicates.iloc[lines].drop(columns="label")),
            name="duplicates",
        )
is_planted = samples.planted_errors(study)
if step != "rows" and is_planted is not None:
    st.subheader("Planted errors found", anchor=False)
    figure = plots.planted_errors_found(is_planted, order, review.positions)
    charts.show(figure, "Planted errors found against rows reviewed")
python_snippet.show(
    study,
    "study.label_issues()",
    "study.decisions()",
    python_snippet.call("export", review.file_name),
    'study.what_if().attrs["gain"]',
)
