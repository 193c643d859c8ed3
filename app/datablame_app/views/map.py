"""Where do the rows lie, and what is in each region?"""

import streamlit as st

from datablame.jobs.requests import InfluenceRequest, LabelIssuesRequest, MapRequest, PredictionsRequest
from datablame.plots import row_map
from datablame_app import view_state
from datablame_app.components import charts, jobs, python_snippet, target_picker, text, url_choice

COLOURINGS = {"label": "Label", "influence": "Influence", "suspicion": "Suspicion"}

study = view_state.open_study()
jobs.wait_for_model(study)
top = st.container()
colouring = url_choice.pick("Colour by", COLOURINGS)
xy = jobs.result(study, MapRequest()).to_numpy()
rows = charts.rows_of(study)

if colouring == "influence":
    target_id = study.targets.id_at(target_picker.current(study))
    scores = jobs.result(study, InfluenceRequest(targets=[target_id])).values[0]
    findings = {"score": scores}
    meaning = (
        f"how it helps (blue) or hurts (orange) the prediction for row {text.strong(target_id)}, "
        "as chosen under Explain"
    )
    chart = row_map.by_value(xy, scores, meaning="score", rows=rows)
elif colouring == "suspicion":
    issues = jobs.result(study, LabelIssuesRequest()).iloc[study.data.train_positions]
    findings = {"chance wrong": issues["score"], "suggested": issues["suggested"]}
    meaning = "the chance that its label is wrong"
    chart = row_map.by_value(xy, issues["score"].to_numpy(), meaning="chance", rows=rows)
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
charts.selectable(chart, "A map of the training rows")
st.caption(f"{charts.SELECTION_HINT} The distance between far clusters means little.")
charts.selected_rows(study, findings)
python_snippet.show(study, "study.map()")
