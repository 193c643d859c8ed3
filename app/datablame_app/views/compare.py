"""Which estimator should I believe here?"""

import streamlit as st

from datablame._service import ESTIMATORS
from datablame.jobs.requests import CompareRequest
from datablame.plots import checks
from datablame_app import view_state
from datablame_app.components import charts, estimator_form, jobs, python_snippet, tables, text

ACCURACY_HELP = (
    "The model is retrained on random halves of the rows. A good method predicts which halves do better, "
    "for each of up to 20 targets."
)

study = view_state.open_study()
jobs.wait_for_model(study)
top = st.container()
choices = study.estimators.choices(self_influence=False)
available = {name: choice for name, choice in choices.items() if choice.why_not is None}
titles = {name: estimator.title for name, estimator in ESTIMATORS.items()}
with st.form("methods", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
    methods = st.multiselect(
        "Estimators",
        list(available),
        default=study.estimators.quick_methods(),
        format_func=titles.__getitem__,
        help="  \n".join(map(estimator_form.menu_entry, available.values())),
    )
    st.form_submit_button("Compare")
if not methods:
    st.info("Choose some estimators to compare.", icon=":material/info:")
    st.stop()

comparison = jobs.result(study, CompareRequest(methods))
table = comparison.table.rename(index=titles)
with top:
    text.headline(text.literal(comparison.reason))
    text.warnings(comparison.warnings)
if "verdict" in table:
    st.subheader("Accuracy against retraining", anchor=False, help=ACCURACY_HELP)
    charts.show(checks.method_accuracy(table), "Each method's rank correlation with retraining")
left, right = st.columns(2, gap="medium")
for column, title, file_name, matrix, number_format in (
    (left, "Rank agreement", "rank", comparison.agreement, ".2f"),
    (right, "Overlap of the top and bottom ten", "overlap", comparison.overlap, ".0%"),
):
    with column:
        tables.heading(title, matrix.copy, name=file_name)
        charts.show(checks.method_agreement(matrix.rename(index=titles, columns=titles), number_format), title)
tables.titled("Time and verdict", table.round(2), name="comparison", warnings=comparison.warnings)
st.caption("Methods share steps such as the Hessian, and the first one to need a step pays for it.")
best = comparison.recommended
if best is not None and st.button(f"Explain with {titles[best]}", icon=":material/troubleshoot:"):
    view_state.go_to("explain", method=best, step="one")
python_snippet.show(study, python_snippet.call("compare", methods))
