"""Which rows move the parameters?"""

from functools import partial

import numpy as np
import streamlit as st

from datablame.jobs.requests import CooksDistanceRequest, ParameterChangeRequest
from datablame.plots import cooks_distance as plots
from datablame.plots.style import Array
from datablame_app import view_state
from datablame_app.components.shared import charts, headlines, jobs, python_snippet, tables, text, url_choice

CLASSICAL, ROW, PARAMETER = "cooks.classical", "cooks.row", "cooks.parameter"
DISTANCE_HELP = (
    r"How far the fit moves without the row: $D_i = \frac{t_i^2}{p}\,\frac{h_i}{1 - h_i}$, with residual $t$, "
    r"leverage $h$ and $p$ parameters."
)
LEVERAGE_HELP = (
    "Leverage says how unusual a row's features are, and the residual how unusual its label is. It takes both to "
    "move the model."
)


def select(positions: Array) -> None:
    view_state.update({ROW: None}, selected=study.train_sets.spelling(positions))


study = view_state.open_study()
jobs.wait_for_model(study)
options = {"penalty": False} if url_choice.read(CLASSICAL, url_choice.truth, False) else {}
found = jobs.result(study, CooksDistanceRequest(**options))
table, has_parameters = found.table, found.parameters is not None
findings = {name: table[name].to_numpy() for name in table if has_parameters or name != "leverage"}
distances = findings["cooks_distance"]
order = np.argsort(-distances, kind="stable")
rows = charts.rows_of(study)

text.headline(headlines.cooks_distance(found))
text.warnings(found.warnings)
text.notices(found.notes)
if found.has_classical_form:
    url_choice.toggle("Classical distances, with no penalty", name=CLASSICAL)

left, right = st.columns(2, gap="medium")
with left:
    st.subheader("Distance of each row", anchor=False, help=DISTANCE_HELP if has_parameters else None)
    by_row = partial(plots.index_plot, table, found.threshold, found.stands_out, rows)
    charts.selectable(charts.kept("distances", by_row, found), "Cook's distance of each row", select)
with right:
    title = "Leverage against residual" if has_parameters else "Distance against residual"
    x, y = ("leverage", "residual") if has_parameters else ("residual", "cooks_distance")
    st.subheader(title, anchor=False, help=LEVERAGE_HELP if has_parameters else None)
    against = partial(plots.against, table, x, y, found.stands_out, rows)
    charts.selectable(charts.kept("leverages", against, found), title, select)
hint = charts.SELECTION_HINT
if table["leverage"].max() > 1:
    hint += " Leverage passes 1 here because it adds up over the classes, each of which gives at most 1."
st.caption(hint)
charts.selected_rows(study, findings)

show_largest = partial(
    tables.paged,
    "Largest distances",
    order,
    partial(study.rows, **findings),
    name="cooks-distance",
    warnings=study.warnings,
)
if not has_parameters:
    show_largest()
    python_snippet.show(study, "study.cooks_distance()")
    st.stop()

left, right = st.columns(2, gap="medium")
with left:
    show_largest(on_pick=lambda position: view_state.update({ROW: str(study.id_at(position))}), visible=12)
    st.caption("Click a row to see which parameters it moves.")
with right:
    position = study.position_of(view_state.current().choices.get(ROW))
    if position is None:
        position = max(rows.selected, key=distances.__getitem__, default=int(order[0]))
    ids = table.index[[position]].tolist()
    change = jobs.result(study, ParameterChangeRequest(ids))
    title = f"What row {text.literal(text.short(ids[0]))} moves"
    tables.heading(title, lambda: change.table, name="parameter-change", warnings=study.warnings)
    charts.pickable(
        plots.parameter_change(change.table, change.theta, change.spread),
        "The parameters that this row moves most",
        lambda column: view_state.update({PARAMETER: change.table.columns[column]}),
    )
    if (name := view_state.current().choices.get(PARAMETER, "")) in change.table.columns:
        st.markdown(headlines.parameter_change(change, name))
    st.caption(
        f"Each of your model's parameters with the row minus without it ({change.method}), times its column's standard "
        "deviation, so that the bars can be compared. Click one for its values."
    )
python_snippet.show(
    study, python_snippet.call("cooks_distance", **options), python_snippet.call("parameter_change", ids)
)
