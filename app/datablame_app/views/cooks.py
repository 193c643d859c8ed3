"""Which rows move the parameters?"""

from functools import partial

import numpy as np
import streamlit as st

from datablame_app import state
from datablame_app.charts import cooks
from datablame_app.components import answers, findings, selection, snippet, tables, text

opened = state.opened()
st.title("Cook's distance", anchor=False)
answers.model_ready(opened)
table = answers.get(opened, "cooks_distance")
chosen, warnings = state.selection(), opened.study.warnings
columns = {name: table[name].to_numpy() for name in table}
distance = columns["cooks_distance"]
order = np.argsort(-distance, kind="stable")

text.finding(findings.cooks(table))
text.warnings(table.attrs["warnings"])

if table.attrs["parameters"] is None:
    text.notices(table.attrs["notes"])
    del columns["leverage"]
    for column, plot, title in zip(
        st.columns(2, gap="medium"),
        (cooks.index_plot, cooks.residual_plot),
        ("Distance of each row", "Against residual"),
        strict=True,
    ):
        with column:
            st.subheader(title, anchor=False)
            selection.chart(plot(table, opened.rows, chosen), title, title)
    st.caption(selection.HINT)
    selection.rows(opened, columns, warnings)
    tables.paged("Largest distances", order, partial(opened.rows, **columns), "cooks-distance", warnings)
    snippet.show(opened, "study.cooks_distance()")
    st.stop()

left, right = st.columns(2, gap="medium")
with left:
    formula = (
        r"How far the fit moves without the row: $D_i = \frac{t_i^2}{p}\,\frac{h_i}{1 - h_i}$, with residual $t$, "
        r"leverage $h$ and $p$ parameters."
    )
    st.subheader("Distance of each row", anchor=False, help=formula)
    selection.chart(cooks.index_plot(table, opened.rows, chosen), "index plot", "Cook's distance of each row")
with right:
    st.subheader(
        "Leverage against residual",
        anchor=False,
        help=(
            "Leverage says how unusual a row's features are, and the residual how unusual its label is. It takes "
            "both to move the model."
        ),
    )
    selection.chart(cooks.leverage_plot(table, opened.rows, chosen), "leverage plot", "Leverage against residual")
st.caption(selection.HINT)

selection.rows(opened, columns, warnings)
left, right = st.columns(2, gap="medium")
with left:
    tables.paged(
        "Largest distances",
        order,
        partial(opened.rows, **columns),
        "cooks-distance",
        warnings,
        lambda position: state.select([position]),
        visible=12,
    )
    st.caption("Click a row to see which parameters it moves.")
with right:
    position = max(chosen, key=distance.__getitem__, default=int(order[0]))
    row = table.index[[position]].tolist()
    change = answers.get(opened, "parameter_change", rows=row)
    tables.heading(f"What row {text.literal(text.cell(row[0]))} moves", lambda: change, "parameter-change", warnings)
    selection.plain(cooks.parameters(change), "The parameters that this row moves most")
    st.caption(f"Each parameter with the row minus without it: {change.attrs['method']}.")
snippet.show(opened, "study.cooks_distance()", snippet.call("parameter_change", row))
