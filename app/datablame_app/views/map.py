"""Where do the rows lie, and what is in each region?"""

import streamlit as st

from datablame.jobs.requests import InfluenceRequest, LabelIssuesRequest, MapRequest, PredictionsRequest
from datablame.plots import row_map
from datablame_app import view_state
from datablame_app.components.shared import (
    charts,
    estimator_form,
    jobs,
    metric_choice,
    python_snippet,
    target_picker,
    text,
    url_choice,
)

study = view_state.open_study()
jobs.wait_for_model(study)
top = st.container()
metric = metric_choice.with_a_value(study, study.targets.selection)
metric_title = study.targets.metric_titles[metric]
colourings = {"label": "Label", "influence": "Influence", "suspicion": "Suspicion"}
if metric != "loss":
    colourings |= {"influence": f"Influence on {metric_title}", "one": "Influence on one prediction"}
    colourings["suspicion"] = colourings.pop("suspicion")
if study.writes_texts:
    colourings = {"label": "Loss", "influence": "Influence"}
toolbar = st.container(horizontal=True, vertical_alignment="center", gap="xsmall")
with toolbar:
    # Someone who has chosen an estimator has come to see its scores.
    default = None if view_state.current().method is None else "influence"
    colouring = url_choice.pick("Colour by", colourings, default=default, size="large")
xy = jobs.result(study, MapRequest()).to_numpy()
rows = charts.rows_of(study)
influence, about = None, None
lines = ["study.map()"]

if colouring in ("influence", "one"):
    with toolbar:
        st.space("stretch")
        method, options = estimator_form.pick(study, self_influence=False)
    if colouring == "influence" and metric != "loss":
        target_ids, measure = study.targets.ids_at(study.targets.selection), metric
        subject = f"the {metric_title} of {text.count(len(target_ids), f'{study.targets.kind} row')}"
        explained = subject
    else:
        target_ids, measure = [study.targets.id_at(target_picker.current(study))], metric_choice.or_prediction("loss")
        subject = f"the prediction for row {text.strong(target_ids[0])}, as chosen under Explain"
        explained = f"{measure} of {study.targets.kind} row {target_ids[0]}"
    request = InfluenceRequest(
        method=method, targets=target_ids, joint=measure not in ("loss", "prediction"), measure=measure, options=options
    )
    influence = jobs.result(study, request)
    findings, about = {"score": influence.values[0]}, estimator_form.about(influence, explained)
    meaning = f"its influence (blue {influence.sides[1]}, orange {influence.sides[0]}) on {subject}"
    chart = row_map.by_value(xy, influence.values[0], meaning="score", rows=rows)
    lines.append(python_snippet.influence_call(request))
elif colouring == "suspicion":
    issues = jobs.result(study, LabelIssuesRequest()).table.iloc[study.data.train_positions]
    findings = {"chance wrong": issues["score"], "suggested": issues["suggested"]}
    meaning = "the chance that its label is wrong"
    chart = row_map.by_value(xy, issues["score"].to_numpy(), meaning="chance", rows=rows)
    lines.append("study.label_issues()")
else:
    predictions = jobs.result(study, PredictionsRequest("train"))
    findings = dict(study.targets.told(predictions))
    meaning = "its label"
    if study.has_classes:
        chart = row_map.by_class(xy, predictions["label"], rows)
    elif study.writes_texts:
        meaning = "the loss of its text"
        chart = row_map.by_value(xy, predictions["loss"].to_numpy(), meaning="loss", rows=rows)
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
    charts.selected_rows(study, findings, about=about)
python_snippet.show(study, *lines)
