"""Which labels are wrong, and what should they be?"""

import numpy as np
import streamlit as st

from datablame import _service as service
from datablame_app import samples, state
from datablame_app.charts import labels
from datablame_app.components import answers, findings, finish, review, selection, snippet, steps, tables, text

opened = state.opened()
st.title("Labels", anchor=False)
answers.model_ready(opened)
issues, twins = answers.get(opened, "label_issues"), answers.get(opened, "duplicates")
decisions, warnings = service.Review(opened), issues.attrs["warnings"]
text.finding(findings.labels(issues))
text.warnings([warning for warning in warnings if warning != issues.attrs["summary"]])
text.notices(issues.attrs["notes"])

with st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="distribute"):
    step = steps.pick({"review": "Review", "rows": "All rows", "finish": "Finish"}, "Step")
    by = st.segmented_control(
        "Order",
        ("score", "harm"),
        default="score",
        required=True,
        format_func={"score": "Most likely wrong first", "harm": "Most harmful first"}.__getitem__,
        key="label order",
        persist_state="session",
        label_visibility="collapsed",
    )
order = decisions.order(issues, str(by))

if step == "review":
    review.queue(opened, decisions, issues, order)
elif step == "finish":
    finish.show(opened, decisions)
else:
    shown = issues[["score", "harm", "suggested", "flagged"]].rename(columns={"score": "chance wrong"})
    trained = opened.data.train_positions
    selection.chart(
        labels.against_harm(issues.iloc[trained], opened.rows, state.selection()), "suspicion", "Suspicion against harm"
    )
    st.caption(selection.HINT)
    selection.rows(opened, dict(shown.iloc[trained].items()), warnings)
    tables.heading("Every label", lambda: issues.iloc[order], "label-issues", warnings)
    tables.pages(
        order, lambda positions: decisions.rows(positions, shown), "issues", "Every label, the most suspect first"
    )

if len(twins):
    with st.expander(" ".join(twins.attrs["notes"]), icon=":material/content_copy:"):
        positions = opened.data.labelled.ids.get_indexer(twins.index)
        table = twins.drop(columns="label")
        tables.paged(
            "Identical rows",
            np.arange(len(twins)),
            lambda some: service.beside(table.iloc[some], opened.data.labelled.shown(positions[some])),
            "duplicates",
        )
if step != "rows" and (planted := samples.planted_in(opened.title, opened.definition.train.file)) is not None:
    st.subheader("Planted errors found", anchor=False)
    selection.plain(
        labels.found(decisions.planted(planted), order, decisions.positions),
        "Planted errors found against rows reviewed",
    )
snippet.show(
    opened,
    "study.label_issues()",
    "study.decisions()",
    snippet.call("export", decisions.file_name),
    'study.what_if().attrs["gain"]',
)
