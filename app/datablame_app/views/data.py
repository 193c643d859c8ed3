"""What am I looking at, and was it read correctly?"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import streamlit as st

from datablame._service import Draft, Metrics, OpenStudy
from datablame.jobs.requests import MetricsByGroupRequest, PredictionsRequest, TrainingCurveRequest
from datablame.plots import performance, row_scatter
from datablame_app import view_state
from datablame_app.components.setup import settings_form, study_list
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
        plot_labels, plot_predictions = partial(performance.class_counts, fitted), performance.confusion_matrix
    else:
        numbers, selected = fitted["label"].to_numpy(float), view_state.selected_rows()
        plot_labels = partial(
            row_scatter.histogram, numbers, title="label", selected=selected, height=performance.HEIGHT
        )
        plot_predictions = performance.predicted_against_label
    left, right = st.columns(2, gap="medium")
    with left:
        st.subheader("Labels in training", anchor=False)
        charts.selectable(charts.kept("labels", plot_labels), "The training labels")
    with right:
        st.subheader(f"Predictions on the {study.targets.kind} rows", anchor=False)
        charts.pickable(
            charts.kept("predictions", partial(plot_predictions, study.targets.predictions)),
            "Predictions against labels",
            lambda target: view_state.go_to("explain", target=str(study.targets.id_at(target)), step=None, row=None),
        )


def show_training(losses: Sequence[float]) -> None:
    """A network's training loss. A click says how far training had come by then."""
    marked = url_choice.read("training.point", lambda linked: range(len(losses)).index(int(linked)), None)
    figure = performance.loss_curve(losses, height=200, marked=marked)
    charts.pickable(figure, "The training loss", lambda position: view_state.update({"training.point": str(position)}))
    if marked is None:
        st.caption("Click the curve to see how far training had come.")
        return
    first, here, last = losses[0], losses[marked], losses[-1]
    sentence = (
        f"After **{(marked + 1) / len(losses):.0%}** of training the loss was {text.strong(here)}, "
        f"on its way from {text.literal(text.short(first))} to {text.literal(text.short(last))}."
    )
    if last < first and last <= here <= first:
        sentence += f" That is {(first - here) / (first - last):.0%} of the whole fall."
    st.caption(sentence)


def show_all_metrics(study: OpenStudy, measured: Metrics) -> None:
    st.dataframe(measured.table.T.round(4))
    columns = [name for name in study.columns.for_grouping if name in study.data.targets.table]
    if (by := url_choice.one_or_none("Group by", columns, name="metrics.by", format_func=str)) is not None:
        by_group = jobs.result(study, MetricsByGroupRequest(by)).table
        st.dataframe(by_group.round(4))
        tables.download(lambda: by_group, name="metrics-by-group", warnings=study.warnings)
    text.notices(measured.notes)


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
if settings := url_choice.expander("Settings: label, task, columns and model", name="data.settings", icon="tune"):
    with settings:
        settings_form.show(Draft(study.current_definition(), study.owner, kept_as=study.id), key=study.id)

with top:
    measured = jobs.wait_for_model(study)
    chosen = metric_choice.current(study)
    text.headline(headlines.model(study, measured, chosen))
    warnings = study.warnings + study.column_warnings
    text.warnings(warnings[:WARNINGS_ABOVE_THE_CHARTS])
    with st.container(horizontal=True):
        for name in sorted(measured.written, key=lambda name: name != chosen)[:CARDS]:
            title, value, baseline = measured.written[name]
            note = f"baseline {baseline}" if baseline else None
            st.metric(title, value, note, delta_color="off", delta_arrow="off", border=True, height="stretch")
    fitted = jobs.result(study, PredictionsRequest("train"))
    if not study.writes_texts:
        show_charts(study, fitted)
    text.warnings(warnings[WARNINGS_ABOVE_THE_CHARTS:])
    charts.selected_rows(study, study.targets.told(fitted))
    text.notices([notice for notice in study.notices if notice not in study.column_warnings])

if study.definition.model.is_net and study.definition.model.is_fitted_here:
    st.subheader("Training", anchor=False, help=f"{study.recipe or 'A short run of SGD or Adam'}.")
    show_training(jobs.result(study, TrainingCurveRequest()))

if all_metrics := url_choice.expander("All metrics, and by group", name="data.metrics", icon="groups"):
    with all_metrics:
        show_all_metrics(study, measured)

columns = view_state.cached("columns", study.id, study.columns.table)
tables.paged("How the columns were read", np.arange(len(columns)), columns.take, name="columns", visible=16)
tables.paged("Training rows", np.arange(len(study.data.train)), study.rows, name="training-rows", visible=8)
tables.download(lambda: measured.table, name="metrics", warnings=study.warnings, label="Download the metrics")
python_snippet.show(study, "study.metrics()")
