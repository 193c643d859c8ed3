"""Which training rows helped or hurt this prediction, or this slice?"""

import numpy as np
import streamlit as st

from datablame.jobs.requests import InfluenceRequest
from datablame.plots import ranking
from datablame_app import view_state
from datablame_app.components import (
    charts,
    estimator_form,
    headlines,
    jobs,
    python_snippet,
    ranking_checks,
    slice_picker,
    tables,
    target_picker,
    text,
    top_rows,
    url_choice,
)

SCOPES = {"one": "One prediction", "slice": "A slice", "gap": "The gap between two slices"}
MEASURES = {"loss": "Its loss", "prediction": "The prediction itself"}

study = view_state.open_study()
jobs.wait_for_model(study)
top = st.container()
with st.container(horizontal=True, horizontal_alignment="distribute"):
    scope = url_choice.pick("Explain", SCOPES)
    measure = "loss" if scope == "gap" else url_choice.pick("Measure", MEASURES, field="measure")

target = target_picker.pick(study) if scope == "one" else None
targets = slice_picker.pick(study, "Slice") if target is None else np.array([target])
against = slice_picker.pick(study, "Against", default=1) if scope == "gap" else None
toolbar = st.container(horizontal=True, vertical_alignment="bottom")
method, options = estimator_form.pick(study, toolbar, self_influence=False)
request = InfluenceRequest(
    method=method,
    targets=study.targets.ids_at(targets),
    against=None if against is None else study.targets.ids_at(against),
    joint=scope == "slice",
    measure=measure,
    options=options,
)
influence = jobs.result(study, request)
if target is None:
    view_state.memory().has_explained_slice = True
scores = influence.values[0]
stderr = None if influence.stderr is None else influence.stderr[0]
findings = {"score": scores}
if stderr is not None:
    findings["±"] = stderr
helpful, harmful = top_rows.find(study, scores)

with top:
    opening = headlines.slice_loss(study, targets, against) if target is None else headlines.prediction(study, target)
    text.headline(opening + headlines.leading_rows(study, request, helpful=helpful, harmful=harmful))
    text.warnings(influence.warnings + study.estimators.dominance_warnings(method, options))
    text.notices(influence.notes)
with toolbar:
    wants_retraining = ranking_checks.retraining_button(study, request)
    wants_seeds = ranking_checks.seeds_button(study, request)
if wants_retraining:
    ranking_checks.show_retraining(study, request)
if wants_seeds:
    ranking_checks.show_seeds(study, request)

left, right = st.columns(2)
with left:
    top_rows.show(study, helpful, side="helpful", measure=measure, findings=findings, target=target)
with right:
    top_rows.show(study, harmful, side="harmful", measure=measure, findings=findings, target=target)

tables.heading(
    "Every training row, ranked",
    lambda: study.rows(np.argsort(-scores, kind="stable"), **findings),
    name="ranking",
    warnings=study.warnings,
)
chart = ranking.ranked(scores, stderr, unit=influence.unit, rows=charts.rows_of(study))
charts.selectable(chart, "All training rows by score")
st.caption(charts.SELECTION_HINT)
charts.selected_rows(study, findings)

lines = [f"scores = {python_snippet.influence_call(request)}", "scores.helpful(10), scores.harmful(10)"]
if wants_retraining:
    lines.append("study.verify(scores)")
python_snippet.show(study, *lines)
