"""Which columns does the model need, and is anything wrong with them?"""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from datablame._service import ColumnTable, OpenStudy
from datablame.jobs.requests import ColumnsRequest, HistogramRequest
from datablame.plots import findings as plots
from datablame.wording import capitalised
from datablame_app import view_state
from datablame_app.components.shared import charts, jobs, metric_choice, python_snippet, tables, text, url_choice
from datablame_app.components.what_if import verdict

CHOICE, CODES = "columns.name", "columns.codes"
MOST_BARS = 14
WORTH_HELP = (
    "A bar is the test metric once the model is fitted again without that column. A tick is the metric with the "
    "column's cells shuffled, which is worse where the model leans on a column that others could stand in for."
)


def choose(name: Hashable) -> None:
    view_state.update({CHOICE: str(name), CODES: None})


def show_worth(found: ColumnTable, chosen: Hashable) -> None:
    top = found.table.dropna(subset="shuffled").head(MOST_BARS)
    if len(top):
        st.subheader("What each column is worth", anchor=False, help=WORTH_HELP)
        without, shuffled = (found.worsened(top[name].to_numpy()) for name in ("without", "shuffled"))
        place = top.index.get_indexer([chosen])[0]
        figure = plots.worth_bars(top.index, without, shuffled, found.scale, found.value, place)
        charts.pickable(figure, "The metric without each column", lambda position: choose(top.index[position]))


def show_distribution(study: OpenStudy, name: Hashable, line: dict[Any, Any]) -> None:
    facts = [line["odd"]] if line["odd"] else []
    if line["drifts"]:
        facts.append(f"{line['drift']:.0%} of the test rows would have to change to match the training rows")
    for fact in facts:
        st.markdown(f":orange[:material/warning:] {text.literal(capitalised(fact))}.")
    if line["kind"] in ("free text", "pictures", "vectors"):
        st.caption(f"It holds {line['kind']}, so there is no distribution to draw.")
    elif (found := jobs.result_if_ready(study, HistogramRequest(name, line["odd_values"]))) is not None:
        figure = plots.distribution(found.table, name)
        charts.pickable(figure, "Its distribution", lambda bar: view_state.select(np.flatnonzero(found.bars == bar)))
        st.caption("Click a bar to select its training rows.")


def pick_change(name: Hashable, line: dict[Any, Any]) -> dict[str, Any]:
    """As arguments of `Study.what_if`."""
    ways = {"drop": "Drop the column", "missing": "Treat values as missing"}
    with st.container(horizontal=True, vertical_alignment="center"):
        if url_choice.pick("Change", ways, default="missing" if line["codes"] else "drop") == "drop":
            return {"drop_columns": [name]}
        usual = "; ".join(map(str, line["codes"]))
        typed = url_choice.words("Values", name=CODES, placeholder=usual or "-999; 0", label_visibility="collapsed")
    codes = [code.strip() for code in typed.split(";") if code.strip()] or line["codes"]
    if not codes:
        st.caption("Type the values that stand for a gap, with a semicolon between them.")
    return {"missing": {name: codes}} if codes else {}


def listed(found: ColumnTable) -> pd.DataFrame:
    table, scale = found.table, found.scale
    whole_digits = int(np.floor(np.log10(abs(scale.shown(found.value)) or 1))) + 1
    decimals = max(4 - whole_digits, 0)
    figures = {
        f"{scale.title} {how}": found.worsened(table[how]).map(scale.shown).round(decimals)
        for how in ("without", "shuffled")
    }
    shares = {"drift %": (100 * table["drift"]).round(), "empty %": (100 * table["gaps"]).round(1)}
    return pd.DataFrame({"kind": table["kind"], **figures, **shares, "odd values": table["odd"]})


study = view_state.open_study()
jobs.wait_for_model(study)
measure = metric_choice.for_findings(study)
found = jobs.result(study, ColumnsRequest(measure, retrain=False))
top, (left, right) = st.container(), st.columns([2, 3], gap="medium")
# The label if it is listed, or else the oddest column. It is chosen before the refits change the order.
first = study.data.label if study.data.label in found.table.index else found.table["odd_rows"].map(len).idxmax()
with left:
    worth = st.container()
    found = jobs.result_if_ready(study, ColumnsRequest(measure)) or found
with top:
    text.headline(text.literal(found.summary))
with right:
    name = url_choice.one_of("Column", found.table.index.tolist(), name=CHOICE, default=first, format_func=str)
    line = found.table.loc[[name]].to_dict("records")[0]
    show_distribution(study, name, line)
    calls = [python_snippet.call("columns", measure=measure)]
    if line["kind"] != "label":
        with st.container(border=True, key="verdict"):
            if change := pick_change(name, line):
                arguments = change | {"measure": metric_choice.current(study), **metric_choice.gap(study)}
                calls.append(python_snippet.call("what_if", **arguments))
                if (outcome := verdict.show(study, arguments)) is not None:
                    text.notices([one for one in (*study.refit_remarks, *outcome.remarks) if one.kind == "fit"])
with worth:
    show_worth(found, name)
with left:
    metric_choice.decline_gap(study, "Unlike the verdict, the bars do")
    text.notices(found.remarks)

if selected := view_state.selected_rows():
    tables.paged(text.count(len(selected), "selected row"), np.array(selected), study.rows, name="selected-rows")
elif line["odd_rows"]:
    positions = study.data.labelled.ids.get_indexer(pd.Index(line["odd_rows"]))
    title = f"{text.count(len(positions), 'row')} with an odd value in {text.literal(text.short(name))}"
    tables.paged(title, positions, study.data.labelled.shown, name="odd-rows", visible=5)
table = listed(found)
tables.paged(
    "All columns", np.arange(len(table)), table.take, name="columns", on_pick=lambda row: choose(table.index[row])
)
python_snippet.show(study, *calls)
