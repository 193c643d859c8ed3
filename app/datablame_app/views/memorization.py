"""Which rows does the model get right only because it saw them?"""

from functools import partial

import numpy as np
import streamlit as st

from datablame.jobs.requests import PredictionsRequest, SelfInfluenceRequest
from datablame.plots import self_influence as plots
from datablame.results import Unit
from datablame_app import view_state
from datablame_app.components import (
    charts,
    estimator_form,
    headlines,
    jobs,
    python_snippet,
    ranking_checks,
    tables,
    text,
)

LOSS_HELP = (
    "High and to the left: fitted well, but only because it was seen. High and to the right: perhaps mislabelled."
)

study = view_state.open_study()
jobs.wait_for_model(study)
top = st.container()
toolbar = st.container(horizontal=True, vertical_alignment="bottom")
method, options = estimator_form.pick(study, toolbar, self_influence=True)
request = SelfInfluenceRequest(method=method, options=options)
result = jobs.result(study, request)
predictions = jobs.result(study, PredictionsRequest("train"))
scores = result.values
is_row_value = result.unit == Unit.ROW_VALUE
findings = {"self-influence": scores}
if result.stderr is not None:
    findings["±"] = result.stderr
findings |= {"loss": predictions["loss"], "predicted": predictions["predicted"]}

with top:
    text.headline(headlines.predictability(result) if is_row_value else headlines.memorization(result))
    text.warnings(result.warnings)
    text.notices(result.notes)
with toolbar:
    wants_retraining = ranking_checks.retraining_button(study, request)
if wants_retraining:
    ranking_checks.show_retraining(study, request)

rows = charts.rows_of(study)
left, middle, right = st.columns(3, gap="medium")
with left:
    meaning = f"How much worse a row's own prediction is without it. Unit: {result.unit}."
    st.subheader("Distribution", anchor=False, help=meaning)
    charts.selectable(plots.histogram(scores, rows.selected), "A histogram of self-influence")
with middle:
    st.subheader("Against loss", anchor=False, help=LOSS_HELP)
    chart = plots.against(scores, predictions["loss"], title=f"{study.loss_name} on the row", rows=rows)
    charts.selectable(chart, "Self-influence against training loss")
with right:
    if study.has_classes:
        st.subheader("By class", anchor=False)
        chart = plots.by_class(scores, predictions["label"], rows)
    else:
        st.subheader("By label", anchor=False)
        chart = plots.against(scores, predictions["label"], title="label", rows=rows)
    charts.selectable(chart, "Self-influence by label")
st.caption(charts.SELECTION_HINT)
charts.selected_rows(study, findings)

tables.paged(
    "Least predictable" if is_row_value else "Most memorised",
    np.argsort(scores if is_row_value else -scores, kind="stable"),
    partial(study.rows, **findings),
    name="most-memorised",
    warnings=study.warnings,
)
python_snippet.show(study, f"scores = {python_snippet.call('self_influence', method, **options)}", "scores.top(10)")
