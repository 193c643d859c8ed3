"""What am I looking at, and was it read correctly?"""

import numpy as np
import pandas as pd
import streamlit as st

from datablame._service import Draft, OpenStudy
from datablame.jobs.requests import MetricsByGroupRequest, PredictionsRequest, TrainingCurveRequest
from datablame.plots import performance
from datablame_app import view_state
from datablame_app.components.setup import settings_form, study_list, training_curve
from datablame_app.components.shared import (
    charts,
    headlines,
    jobs,
    metric_choice,
    python_snippet,
    tables,
    text,
    url_choice,
)

WARNINGS_ABOVE_THE_CHARTS = 2

CARDS = 4


def show_charts(study: OpenStudy, fitted: pd.DataFrame) -> None:
    if study.has_classes:
        plot_labels, plot_predictions = performance.class_counts, performance.confusion_matrix
    else:
        plot_labels, plot_predictions = performance.label_histogram, performance.predicted_against_label
    left, right = st.columns(2, gap="medium")
    with left:
        st.subheader("Labels in training", anchor=False)
        charts.selectable(plot_labels(fitted), "The training labels")
    with right:
        st.subheader(f"Predictions on the {study.targets.kind} rows", anchor=False)
        charts.pickable(
            plot_predictions(study.targets.predictions),
            "Predictions against labels",
            lambda target: view_state.go_to("explain", target=str(study.targets.id_at(target)), step=None, row=None),
        )


study = view_state.open_study()
top = st.container()
with st.container(horizontal=True, vertical_alignment="center", wrap=False):
    st.container().markdown(f"**{text.literal(study.title)}**")
    study_list.rename_button(study.id, study.title)
    tables.download_button(
        "Save this study to a file",
        study.to_bytes,
        study.file_name,
        key="download-study",
        type="tertiary",
        icon=":material/save:",
    )
# Before any work on the model, so that a setting that makes it fail can be changed.
with st.expander("Settings: label, task, columns and model", icon=":material/tune:"):
    draft = Draft(study.current_definition(), owner=study.owner, kept_as=study.id)
    settings_form.show(draft, key=study.id, button="Apply")

with top:
    measured = jobs.wait_for_model(study)
    metrics = measured.table
    chosen = study.targets.metric_titles[metric_choice.current(study)]
    text.headline(headlines.model(study, metrics, chosen))
    warnings = study.warnings + study.column_warnings
    text.warnings(warnings[:WARNINGS_ABOVE_THE_CHARTS])
    with st.container(horizontal=True):
        for name in sorted(metrics.index, key=lambda name: name != chosen)[:CARDS]:
            value, baseline = metrics.loc[name]
            note = None if np.isnan(baseline) else f"baseline {text.metric(name, baseline)}"
            st.metric(
                name,
                text.metric(name, value),
                note,
                delta_color="off",
                delta_arrow="off",
                border=True,
                height="stretch",
            )
    fitted = jobs.result(study, PredictionsRequest("train"))
    if not study.writes_texts:
        show_charts(study, fitted)
    text.warnings(warnings[WARNINGS_ABOVE_THE_CHARTS:])
    charts.selected_rows(study, {"loss": fitted["loss"], "predicted": fitted["predicted"]})
    text.notices([notice for notice in study.notices if notice not in study.column_warnings])

if study.definition.model.is_net and study.definition.model.is_fitted_here:
    st.subheader("Training", anchor=False, help=f"{study.recipe or 'A short run of SGD'}.")
    training_curve.show(jobs.result(study, TrainingCurveRequest()))

with st.expander("All metrics, and by group", icon=":material/groups:"):
    st.dataframe(metrics.T.round(4))
    columns = [None, *(name for name in study.columns.for_grouping if name in study.data.targets.table)]
    by = url_choice.one_of("Group by", columns, name="metrics.by", format_func=lambda name: str(name or "nothing"))
    if by is not None:
        by_group = jobs.result(study, MetricsByGroupRequest(by)).table
        st.dataframe(by_group.round(4))
        tables.download(lambda: by_group, name="metrics-by-group", warnings=study.warnings)
    text.notices(measured.notes)

tables.titled("How the columns were read", study.columns.table(), name="columns", visible=16)
tables.paged("Training rows", np.arange(len(study.data.train)), study.rows, name="training-rows", visible=8)
tables.download(lambda: metrics, name="metrics", warnings=study.warnings, label="Download the metrics")
python_snippet.show(study, "study.metrics()")
