"""Which estimator should I believe here?"""

import streamlit as st

from datablame import _service as service
from datablame_app import state
from datablame_app.charts import checks
from datablame_app.components import answers, estimator_form, selection, snippet, tables, text

opened = state.opened()
st.title("Compare", anchor=False)
answers.model_ready(opened)
lead = st.container()
choices = {choice.estimator.name: choice for choice in opened.choices(own=False) if choice.why_not is None}
titles = {name: estimator.title for name, estimator in service.ESTIMATORS.items()}
with st.form("methods", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
    methods = st.multiselect(
        "Estimators",
        list(choices),
        opened.remembered("quick", opened.quick_methods),
        titles.__getitem__,
        help="  \n".join(map(estimator_form.entry, choices.values())),
    )
    st.form_submit_button("Compare")
if not methods:
    st.info("Choose some estimators to compare.", icon=":material/info:")
    st.stop()

found = answers.get(opened, "compare", methods=methods)
table = found.table.rename(index=titles)
with lead:
    text.finding(text.literal(found.reason))
    text.warnings(found.warnings)
if "verdict" in table:
    st.subheader(
        "Accuracy against retraining",
        anchor=False,
        help=(
            "The model is retrained on random halves of the rows. A good method predicts which halves do better, "
            "for each of up to 20 targets."
        ),
    )
    selection.plain(checks.accuracy(table), "Each method's rank correlation with retraining")
left, right = st.columns(2, gap="medium")
for column, title, part, spelling in (
    (left, "Rank agreement", found.agreement, ".2f"),
    (right, "Overlap of the top and bottom ten", found.overlap, ".0%"),
):
    with column:
        tables.heading(title, part.copy, title.split()[0].lower())
        selection.plain(checks.matrix(part.rename(index=titles, columns=titles), spelling), title)
tables.titled("Time and verdict", table.round(2), "comparison", found.warnings)
st.caption("Methods share steps such as the Hessian, and the first one to need a step pays for it.")
if found.recommended is not None and st.button(
    f"Explain with {titles[found.recommended]}", icon=":material/troubleshoot:"
):
    state.set_view("method", found.recommended)
    state.go_to("explain", step="one")
snippet.show(opened, snippet.call("compare", methods))
