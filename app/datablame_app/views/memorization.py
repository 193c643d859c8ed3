"""Which rows does the model get right only because it saw them?"""

from functools import partial

import numpy as np
import streamlit as st

from datablame.jobs.requests import PredictionsRequest, SelfInfluenceRequest
from datablame.plots import self_influence as plots
from datablame.results import Unit
from datablame_app import view_state
from datablame_app.components.shared import (
    charts,
    estimator_form,
    headlines,
    jobs,
    python_snippet,
    ranking_checks,
    tables,
    text,
)

SCORE_HELP = "Self-influence is how much worse a row's own prediction would be if the model had never seen it."
LOSS_HELP = (
    "High and to the left: fitted well, but only because it was seen. High and to the right: perhaps mislabelled."
)

study = view_state.open_study()
jobs.wait_for_model(study)
top = st.container()
toolbar = st.container(horizontal=True, vertical_alignment="center", gap="xsmall")
with toolbar:
    method, options = estimator_form.pick(study, self_influence=True)
request = SelfInfluenceRequest(method=method, options=options)
result = jobs.result(study, request)
predictions = jobs.result(study, PredictionsRequest("train"))
scores = result.values
is_row_value = result.unit == Unit.ROW_VALUE
title = "Least predictable" if is_row_value else "Most memorised"
findings = {"self-influence": scores}
if result.stderr is not None:
    findings["±"] = result.stderr
findings |= {"loss": predictions["loss"], "predicted": predictions["predicted"]}

with toolbar:
    st.space("stretch")
    estimator_form.sharpen_button(study, request, result)
    wants_retraining = ranking_checks.retraining_button(study, request)
with top:
    if study.writes_texts:
        text.headline(headlines.known_by_heart(result, predictions))
    else:
        text.headline(headlines.predictability(result) if is_row_value else headlines.memorization(result))
    text.warnings(result.warnings)
if wants_retraining:
    ranking_checks.show_retraining(study, request, -scores if is_row_value else scores)

rows = charts.rows_of(study)
left, right = st.columns([7, 5], gap="medium")
with left, st.container(gap=None):
    marked = study.id_at(rows.selected[0]) if len(rows.selected) == 1 else None
    bar_count = 6 if "picture" in study.data.media.values() else 10
    tied = np.flatnonzero(scores == np.nanmin(scores)) if is_row_value else np.array([], np.intp)
    if len(tied) >= bar_count:  # Their bars would all be alike, and in no order.
        tied = tied[np.argsort(-predictions["loss"].to_numpy()[tied], kind="stable")]
        tables.paged(
            f"{title}: a tie, by loss",
            tied,
            partial(study.rows, **findings),
            name="tied",
            about=estimator_form.about(result),
        )
    else:
        st.subheader(title, anchor=False, help=SCORE_HELP)
        figure = result.plot(bar_count, mark=marked)
        charts.pickable(figure, "The rows with the most self-influence", lambda position: view_state.select([position]))
with right, st.container(gap=None):
    st.subheader("Against loss", anchor=False, help=LOSS_HELP)
    chart = plots.against(scores, predictions["loss"], title=f"{study.loss_name} on the row", rows=rows)
    charts.selectable(chart, "Self-influence against training loss")
estimator_form.caption(study, result, charts.SELECTION_HINT)
charts.selected_rows(study, findings, about=estimator_form.about(result))

left, right = st.columns(2, gap="medium")
with left:
    st.subheader("Distribution", anchor=False)
    charts.selectable(plots.histogram(scores, rows.selected), "A histogram of self-influence")
with right:
    if study.has_classes:
        st.subheader("By class", anchor=False)
        chart = plots.by_class(scores, predictions["label"], rows)
    elif study.writes_texts:
        st.subheader("By length", anchor=False)
        chart = plots.against(scores, predictions["label"].str.len(), title="characters", rows=rows)
    else:
        st.subheader("By label", anchor=False)
        chart = plots.against(scores, predictions["label"], title="label", rows=rows)
    charts.selectable(chart, "Self-influence by label")

tables.paged(
    f"Every row, the {title.lower()} first",
    np.argsort(scores if is_row_value else -scores, kind="stable"),
    partial(study.rows, **findings),
    name="most-memorised",
    about=estimator_form.about(result),
    warnings=study.warnings,
)
call = python_snippet.call("self_influence", method, **options)
python_snippet.show(study, f"scores = {call}", "scores.plot()", "scores.top(10)")
