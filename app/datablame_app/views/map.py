"""Where do the rows lie, and what is in each region?"""

import streamlit as st

from datablame_app import state
from datablame_app.charts import layout
from datablame_app.components import answers, selection, snippet, steps, target, text

opened = state.opened()
st.title("Map", anchor=False)
answers.model_ready(opened)
lead = st.container()
colour = steps.pick({"label": "Label", "influence": "Influence", "suspicion": "Suspicion"}, "Colour by")
xy, chosen = answers.get(opened, "map").to_numpy(), state.selection()
fitted = answers.get(opened, "predictions", rows="train")
columns, meaning = {"loss": fitted["loss"], "predicted": fitted["predicted"]}, "its label"

if colour == "influence":
    row = opened.target_id(target.current(opened))
    values = answers.get(opened, "influence", method=None, targets=[row]).values[0]
    columns, meaning = (
        {"score": values},
        f"how it helps (blue) or hurts (orange) the prediction for row {text.strong(row)}, as chosen under Explain",
    )
    drawn = layout.by_value(xy, values, "score", True, opened.rows, chosen)
elif colour == "suspicion":
    issues = answers.get(opened, "label_issues").iloc[opened.data.train_positions]
    columns, meaning = (
        {"chance wrong": issues["score"], "suggested": issues["suggested"]},
        "the chance that its label is wrong",
    )
    drawn = layout.by_value(xy, issues["score"].to_numpy(), "chance", False, opened.rows, chosen)
elif opened.data.task == "regression":
    drawn = layout.by_value(xy, fitted["label"].to_numpy(), "label", False, opened.rows, chosen)
else:
    drawn = layout.by_class(xy, fitted["label"], opened.rows, chosen)

with lead:
    text.finding(f"Similar rows lie close together. Each of the {len(xy):,} is coloured by {meaning}.")
selection.chart(drawn, "map", "A map of the training rows")
st.caption(f"{selection.HINT} The distance between far clusters means little.")
selection.rows(opened, columns, opened.study.warnings)
snippet.show(opened, "study.map()")
