"""Which rows does the model get right only because it saw them?"""

from functools import partial

import numpy as np
import streamlit as st

from datablame.jobs.requests import PredictionsRequest, SelfInfluenceRequest
from datablame.plots import row_scatter, style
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
    url_choice,
)

SCORE_HELP = "Self-influence is how much worse a row's own prediction would be if the model had never seen it."
LOSS_HINT = "Top left: fitted well, but only because it was seen. Top right: perhaps mislabelled."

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
told = study.targets.told(predictions)
findings |= told
about, every_row = estimator_form.about(result), partial(study.rows, **findings)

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
with st.container():
    if wants_retraining:
        ranking_checks.show_retraining(study, request, -scores if is_row_value else scores)

rows, loss_word = charts.rows_of(study), next(iter(told))


def every_score(shown: str) -> row_scatter.RowChart:
    labels = predictions["label"]
    if shown == "all":
        return row_scatter.histogram(scores, title="self-influence", selected=rows.selected, log=True)
    if shown == "label" and study.has_classes:
        return row_scatter.by_class(scores, labels, title="self-influence", rows=rows)
    x_title, x = f"{loss_word} on the row", told[loss_word]
    if shown == "label":
        x_title, x = ("characters", labels.str.len()) if study.writes_texts else ("label", labels)
    return row_scatter.scatter(style.empty_figure(x_title, "self-influence"), x.to_numpy(), scores, rows=rows)


left, right = st.columns(2, gap="medium")
with left, st.container(gap=None):
    bar_count = 7 if study.has_pictures else 10
    tied = np.flatnonzero(scores == np.nanmin(scores)) if is_row_value else np.array([], np.intp)
    if len(tied) >= bar_count:  # Their bars would all be alike, and in no order.
        tied = tied[np.argsort(-predictions["loss"].to_numpy()[tied], kind="stable")]
        tables.paged(f"{title}: a tie, by {loss_word}", tied, every_row, name="tied", about=about)
    else:
        st.subheader(title, anchor=False, help=SCORE_HELP)
        mark = study.id_at(rows.selected[0]) if len(rows.selected) == 1 else None
        figure = charts.kept("the most memorised", partial(result.plot, bar_count, mark=mark), result)
        figure.update_xaxes(title_text=estimator_form.unit_of(study, result))
        charts.pickable(figure, "The rows with the most self-influence", lambda position: view_state.select([position]))
with right, st.container(gap="xsmall"):
    by_label = "By class" if study.has_classes else "By length" if study.writes_texts else "By label"
    shown = url_choice.pick("Chart", {"loss": f"Against {loss_word}", "label": by_label, "all": "Distribution"})
    chart = charts.kept("self-influence", partial(every_score, shown), result, shown)
    charts.selectable(chart, "Every row's self-influence")
    if shown == "loss" and not is_row_value:
        st.caption(LOSS_HINT)
estimator_form.caption(study, result, charts.SELECTION_HINT)
charts.selected_rows(study, findings, about=about)

order = np.argsort(scores if is_row_value else -scores, kind="stable")
title = f"Every row, the {title.lower()} first"
tables.paged(title, order, every_row, name="most-memorised", about=about, warnings=study.warnings)
call = python_snippet.call("self_influence", method, **options)
python_snippet.show(study, f"scores = {call}", "scores.plot()", "scores.top(10)")
