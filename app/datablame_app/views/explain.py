"""Which training rows helped or hurt this prediction?"""

import numpy as np
import streamlit as st

from datablame_app import state
from datablame_app.charts import ranking, style
from datablame_app.components import answers, estimator_form, findings, selection, snippet, tables, target, text

SHOWN = 10

opened = state.opened()
st.title("Explain", anchor=False)
answers.model_ready(opened)
lead = st.container()
place = target.pick(opened)
method, options = estimator_form.pick(opened, own=False)
asked = {"targets": [opened.target_id(place)], **options}
scores = answers.get(opened, "influence", method=method, **asked)
values, warnings = scores.values[0], opened.study.warnings
errors = None if scores.stderr is None else scores.stderr[0]
columns = {"score": values} | ({} if errors is None else {"±": errors})
helpful, harmful = (
    opened.rows(top[sign * values[top] > 0], **columns)
    for sign in (1, -1)
    for top in [np.argsort(-sign * values, kind="stable")[:SHOWN]]
)

with lead:
    text.finding(findings.explanation(opened, place, helpful, harmful))
    text.warnings(scores.warnings + opened.dominance(method, options))
    text.notices(scores.notes)

for column, title, colour, table in zip(
    st.columns(2), ("helpful", "harmful"), (style.HELPFUL, style.HARMFUL), (helpful, harmful), strict=True
):
    with column:
        heading = f':color[Most {title}]{{foreground="{colour}"}}'
        tables.titled(
            heading,
            target.above(opened, place, table),
            f"most-{title}",
            warnings,
            visible=SHOWN + 1,
            lead="target",
        )

tables.heading(
    "Every training row, ranked",
    lambda: opened.rows(np.argsort(-values, kind="stable"), **columns),
    "ranking",
    warnings,
)
selection.chart(
    ranking.ranked(values, errors, scores.unit, opened.rows, state.selection()), "ranking", "All training rows by score"
)
st.caption(selection.HINT)
selection.rows(opened, columns, warnings)
snippet.show(opened, f"scores = {snippet.call('influence', method, **asked)}", "scores.helpful(10), scores.harmful(10)")
