"""What happens if these rows go, or change?"""

import numpy as np
import streamlit as st

from datablame import _service as service
from datablame_app import state
from datablame_app.charts import checks
from datablame_app.components import answers, change, filters, findings, selection, steps, tables, target, text

opened = state.opened()
st.title("What if", anchor=False)
answers.model_ready(opened)
lead, train, position = st.container(), opened.data.train, target.current(opened)
ways = {"column": "By a column", "selection": "Selected rows", "filter": "By a filter", "flip": "Fewest rows to flip"}
if opened.grouping_columns[:1] == [opened.data.label]:  # Dropping whole classes is nobody's first question.
    ways["column"] = ways.pop("column")
way = steps.pick(ways, "Rows")
positions = np.array(state.selection(), np.intp)
sentence = "Drop or relabel training rows, and see the estimate at once and then the truth."

if way == "column":
    line = st.container(horizontal=True, vertical_alignment="bottom")
    column = line.selectbox(
        "Group the rows by",
        opened.grouping_columns,
        format_func=str,
        width=260,
        help="Such as a source or an annotator. It need not be a feature.",
    )
    is_one = line.toggle(f"Only the effect on row {text.literal(text.cell(opened.target_id(position)))}")
    asked = {"by": column, "targets": [opened.target_id(position)] if is_one else None}
    groups = answers.get(opened, "group_influence", retrain=False, **asked)
    refitted = answers.if_ready(opened, "group_influence", **asked)
    groups = groups if refitted is None else refitted
    sentence = findings.groups(groups, opened.loss_name)
    value = line.selectbox("Try it with", groups.index[:2000], format_func=str, width=220)
    with line:
        tables.download(lambda: groups, "groups", groups.attrs["warnings"])
    selection.plain(checks.groups(groups), "The effect of dropping each group")
    text.notices(
        [
            f"Bars are {'estimates' if groups['retrained'].isna().all() else 'real refits'}. "
            + " ".join(groups.attrs["notes"])
        ]
    )
    positions = np.flatnonzero(service.groups_of(train.table[column]) == value)
elif way == "filter":
    with st.container(horizontal=True, vertical_alignment="bottom"):
        positions = filters.pick(train.table, f"what if {opened.id}")
elif way == "flip":
    subjects = [None] * (opened.data.task == "classification") + list(opened.parameter_names)
    if not subjects:
        st.info(
            "This model predicts a number and has no coefficients, so there is nothing to flip.",
            icon=":material/block:",
        )
        st.stop()
    subject = st.selectbox(
        "Flip",
        subjects,
        format_func=lambda name: (
            f"The sign of {name}" if name else f"The prediction for row {opened.target_id(position)}"
        ),
        width=380,
    )
    flip = answers.get(
        opened, "fewest_to_flip", **({"parameter": subject} if subject else {"target": opened.target_id(position)})
    )
    text.warnings([warning for warning in flip.warnings if warning not in opened.study.warnings])
    sentence, positions = text.literal(flip), train.ids.get_indexer(flip.rows)

with lead:
    text.finding(sentence)
if len(positions):
    change.show(opened, positions, position)
elif way != "flip":
    st.info(
        "Select rows in a chart on any page, and they show here."
        if way == "selection"
        else "No training row passes this filter yet.",
        icon=":material/info:",
    )
