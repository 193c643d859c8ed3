"""Where do the rows lie, and what is in each region?"""

import streamlit as st

from datablame.jobs.requests import InfluenceRequest, LabelIssuesRequest, MapRequest, PredictionsRequest
from datablame.plots import row_map
from datablame_app import view_state
from datablame_app.components import (
    charts,
    estimator_form,
    jobs,
    python_snippet,
    target_picker,
    text,
    top_rows,
    url_choice,
)

COLOURINGS = {"label": "Label", "influence": "Influence", "suspicion": "Suspicion"}

study = view_state.open_study()
jobs.wait_for_model(study)
top = st.container()
toolbar = st.container(horizontal=True, vertical_alignment="center", gap="xsmall")
with toolbar:
    # Someone who has chosen an estimator has come to see its scores.
    default = None if view_state.current().method is None else "influence"
    colouring = url_choice.pick("Colour by", COLOURINGS, default=default, size="large")
xy = jobs.result(study, MapRequest()).to_numpy()
rows = charts.rows_of(study)
influence = None
lines = ["study.map()"]

if colouring == "influence":
    with toolbar:
        st.space("stretch")
        method, options = estimator_form.pick(study, self_influence=False)
    target_id = study.targets.id_at(target_picker.current(study))
    request = InfluenceRequest(
        method=method, targets=[target_id], measure=top_rows.linked_measure("loss"), options=options
    )
    influence = jobs.result(study, request)
    findings = {"score": influence.values[0]}
    verbs = ("helps", "hurts") if request.measure == "loss" else ("speaks for", "against")
    meaning = (
        f"how it {verbs[0]} (blue) or {verbs[1]} (orange) the prediction for row {text.strong(target_id)}, "
        "as chosen under Explain"
    )
    chart = row_map.by_value(xy, influence.values[0], meaning="score", rows=rows)
    lines.append(python_snippet.influence_call(request))
elif colouring == "suspicion":
    issues = jobs.result(study, LabelIssuesRequest()).iloc[study.data.train_positions]
    findings = {"chance wrong": issues["score"], "suggested": issues["suggested"]}
    meaning = "the chance that its label is wrong"
    chart = row_map.by_value(xy, issues["score"].to_numpy(), meaning="chance", rows=rows)
    lines.append("study.label_issues()")
else:
    predictions = jobs.result(study, PredictionsRequest("train"))
    findings = {"loss": predictions["loss"], "predicted": predictions["predicted"]}
    meaning = "its label"
    if study.has_classes:
        chart = row_map.by_class(xy, predictions["label"], rows)
    else:
        chart = row_map.by_value(xy, predictions["label"].to_numpy(), meaning="label", rows=rows)

with top:
    text.headline(f"Similar rows lie close together. Each of the {len(xy):,} is coloured by {meaning}.")
    if influence is not None:
        text.warnings(influence.warnings)
left, right = st.columns([3, 2], gap="medium") if len(rows.selected) else (st.container(), st.container())
with left:
    charts.selectable(chart, "A map of the training rows")
    st.caption(f"{charts.SELECTION_HINT} The distance between far clusters means little.")
    if influence is not None:
        estimator_form.caption(study, influence)
with right:
    charts.selected_rows(study, findings)
python_snippet.show(study, *lines)
