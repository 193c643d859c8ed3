"""Which training rows helped or hurt this prediction, or this slice?"""

from typing import Any

import numpy as np
import streamlit as st

from datablame_app import state
from datablame_app.charts import ranking, style
from datablame_app.components import (
    answers,
    checks,
    estimator_form,
    findings,
    selection,
    slices,
    snippet,
    steps,
    tables,
    target,
    text,
)

opened = state.opened()
st.title("Explain", anchor=False)
answers.model_ready(opened)
lead = st.container()
with st.container(horizontal=True, horizontal_alignment="distribute"):
    scope = steps.pick({"one": "One prediction", "slice": "A slice", "gap": "The gap between two slices"}, "Explain")
    measure = (
        "loss"
        if scope == "gap"
        else steps.pick({"loss": "Its loss", "prediction": "The prediction itself"}, "Measure", "measure")
    )

chosen = [np.array([target.pick(opened)]) if scope == "one" else slices.pick(opened, "Slice")]
chosen += [slices.pick(opened, "Against", 1)] if scope == "gap" else []
ids = [opened.data.targets.ids[positions].tolist() for positions in chosen]
line = st.container(horizontal=True, vertical_alignment="bottom")
method, options = estimator_form.pick(opened, False, line)
asked: dict[str, Any] = {"method": method, **dict(zip(("targets", "against"), ids, strict=False)), **options}
asked |= ({"joint": True} if scope == "slice" else {}) | ({} if measure == "loss" else {"measure": measure})
scores = answers.get(opened, "influence", **asked)
values, warnings = scores.values[0], opened.study.warnings
errors = None if scores.stderr is None else scores.stderr[0]
columns = {"score": values} | ({} if errors is None else {"±": errors})
shown = 9 if "picture" in opened.data.media.values() else 10
helpful, harmful = (opened.rows(opened.top(sign * values, shown), **columns) for sign in (1, -1))

with lead:
    text.finding(
        findings.explanation(opened, chosen[0][0], helpful, harmful, measure)
        if scope == "one"
        else findings.of_slices(opened, chosen, helpful, harmful)
    )
    text.warnings(scores.warnings + opened.dominance(method, options))
    text.notices(scores.notes)
with line:
    is_checked, is_reseeded = checks.wants_retraining(opened, asked), checks.wants_seeds(opened, asked)
if is_checked:
    checks.by_retraining(opened, "influence", asked)
if is_reseeded:
    checks.across_seeds(opened, asked)

titles = ("Most helpful", "Most harmful") if measure == "loss" else ("Most for", "Most against")
for column, title, name, colour, table in zip(
    st.columns(2), titles, ("helpful", "harmful"), (style.HELPFUL, style.HARMFUL), (helpful, harmful), strict=True
):
    with column:
        table = target.above(opened, chosen[0][0], table) if scope == "one" else table
        table.attrs["signed"] = True
        tables.titled(
            f':color[{title}]{{foreground="{colour}"}}',
            table,
            f"most-{name}",
            warnings,
            visible=shown + 1,
            lead="target" if scope == "one" else None,
        )
        if st.button("What if these go?", key=f"without {name}", type="tertiary", icon=":material/science:"):
            state.select(opened.top(values if name == "helpful" else -values, shown))
            state.go_to("what_if", step="selection")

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
snippet.show(
    opened,
    f"scores = {snippet.call('influence', **asked)}",
    "scores.helpful(10), scores.harmful(10)",
    *["study.verify(scores)"] * is_checked,
)
