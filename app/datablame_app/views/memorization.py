"""Which rows does the model get right only because it saw them?"""

from functools import partial

import numpy as np
import streamlit as st

from datablame import _service as service
from datablame_app import state
from datablame_app.charts import memorization
from datablame_app.components import answers, checks, estimator_form, findings, selection, snippet, tables, text

opened = state.opened()
st.title("Memorization", anchor=False)
answers.model_ready(opened)
lead = st.container()
line = st.container(horizontal=True, vertical_alignment="bottom")
method, options = estimator_form.pick(opened, True, line)
scores = answers.get(opened, "self_influence", method=method, **options)
fitted = answers.get(opened, "predictions", rows="train")
values, chosen, warnings = scores.values, state.selection(), opened.study.warnings
is_value = scores.unit == service.Unit.ROW_VALUE
columns = {
    "self-influence": values,
    **({} if scores.stderr is None else {"±": scores.stderr}),
    "loss": fitted["loss"],
    "predicted": fitted["predicted"],
}

with lead:
    text.finding(findings.predictability(scores) if is_value else findings.memorization(scores))
    text.warnings(scores.warnings)
    text.notices(scores.notes)

with line:
    is_checked = checks.wants_retraining(opened, {"method": method, **options})
if is_checked:
    checks.by_retraining(opened, "self_influence", {"method": method, **options})

left, middle, right = st.columns(3, gap="medium")
with left:
    st.subheader(
        "Distribution", anchor=False, help=f"How much worse a row's own prediction is without it. Unit: {scores.unit}."
    )
    selection.chart(memorization.distribution(values, chosen), "distribution", "A histogram of self-influence")
with middle:
    st.subheader(
        "Against loss",
        anchor=False,
        help=(
            "High and to the left: fitted well, but only because it was seen. High and to the right: "
            "perhaps mislabelled."
        ),
    )
    drawn = memorization.against_loss(values, fitted["loss"].to_numpy(), opened.loss_name, opened.rows, chosen)
    selection.chart(drawn, "against loss", "Self-influence against training loss")
with right:
    st.subheader("By class" if opened.data.task == "classification" else "By label", anchor=False)
    selection.chart(
        memorization.by_label(values, fitted["label"], opened.data.task, opened.rows, chosen),
        "by label",
        "Self-influence by label",
    )
st.caption(selection.HINT)

selection.rows(opened, columns, warnings)
tables.paged(
    "Least predictable" if is_value else "Most memorised",
    np.argsort(values if is_value else -values, kind="stable"),
    partial(opened.rows, **columns),
    "most-memorised",
    warnings,
)
snippet.show(opened, f"scores = {snippet.call('self_influence', method, **options)}", "scores.top(10)")
