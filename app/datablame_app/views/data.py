"""What am I looking at, and was it read correctly?"""

import numpy as np
import streamlit as st

from datablame import _service as service
from datablame_app import state
from datablame_app.charts import overview
from datablame_app.components import answers, findings, selection, settings, snippet, tables, text

opened = state.opened()
data, study = opened.data, opened.study
st.title("Data and model", anchor=False)
summary = st.container()
with st.expander("Settings: label, task, columns and model", icon=":material/tune:"):
    settings.form(service.Draft(opened.with_decisions(), opened.owner, opened.id), opened.id, "Apply")

with summary:
    metrics = answers.model_ready(opened)
    text.finding(findings.model(opened, metrics))
    text.warnings(study.warnings + opened.context.column_warnings)
    text.notices([notice for notice in study.notices if notice not in opened.context.column_warnings])
    with st.container(horizontal=True):
        for name, (own, baseline) in metrics.iterrows():
            beside = None if np.isnan(baseline) else f"baseline {text.metric(name, baseline)}"
            st.metric(name, text.metric(name, own), beside, "off", delta_arrow="off", border=True, height="stretch")
    left, right = st.columns(2, gap="medium")
    with left:
        st.subheader("Labels in training", anchor=False)
        selection.plain(overview.labels(study.predictions("train"), data.task), "The training labels")
    with right:
        st.subheader(f"Predictions on the {'test' if data.has_test else 'training'} rows", anchor=False)
        selection.plain(overview.predictions(study.predictions(), data.task), "Predictions against labels")

if opened.definition.model.is_net and opened.definition.model.is_fitted_here:
    st.subheader("Training", anchor=False, help=f"{opened.context.user_model.settings.recipe or 'A short run of SGD'}.")
    selection.plain(overview.loss_curve(answers.get(opened, "_training_curve"), 200), "The training loss")

tables.titled("How the columns were read", opened.columns(), "columns", visible=16)
tables.paged("Training rows", np.arange(len(data.train)), opened.rows, "training-rows", visible=8)
with st.container(horizontal=True):
    st.download_button(
        "Save this study to a file", opened.file, "study.datablame", on_click="ignore", icon=":material/save:"
    )
    tables.download(lambda: metrics, "metrics", study.warnings, "Download the metrics")
snippet.show(opened, "study.metrics()")
