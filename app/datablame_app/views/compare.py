"""Which estimator should I believe here?"""

import numpy as np
import streamlit as st

from datablame._service import ESTIMATORS
from datablame.jobs.requests import CompareRequest
from datablame.plots import checks
from datablame_app import view_state
from datablame_app.components.shared import (
    charts,
    estimator_form,
    jobs,
    metric_choice,
    python_snippet,
    tables,
    text,
    url_choice,
)
from datablame_app.components.shared.jobs import METHODS_CHOICE, VERIFY_CHOICE

ACCURACY_HELP = (
    "The model is retrained on random halves of the rows. A good method predicts which halves do better, "
    "for the loss of each of up to 20 targets, or for your metric on half of the targets."
)
AGREEMENTS = {"rank": "On all rows", "overlap": "On the top and bottom ten"}

study = view_state.open_study()
jobs.wait_for_model(study)
top = st.container()
metric = metric_choice.with_a_value(study, study.targets.selection)
choices = study.estimators.choices(self_influence=False)
available = {name: choice for name, choice in choices.items() if choice.why_not is None}
titles = {name: estimator.title for name, estimator in ESTIMATORS.items()}
methods = url_choice.some_of(
    "Estimators",
    available,
    name=METHODS_CHOICE,
    default=study.estimators.quick_methods(metric),
    format_func=titles.__getitem__,
    help="  \n".join(map(estimator_form.menu_entry, available.values())),
)
if not methods:
    st.info("Choose some estimators to compare.", icon=":material/info:")
    st.stop()

verify = url_choice.read(VERIFY_CHOICE, url_choice.truth, True)
if not verify:
    st.button("Check them by retraining", on_click=view_state.update, args=({VERIFY_CHOICE: None},))
comparison = jobs.result(study, CompareRequest(methods, measure=metric, verify=verify))
names = comparison.table.index.tolist()
with top:
    text.headline(text.literal(comparison.reason))
    text.warnings(comparison.warnings)
scope = "gap" if metric_choice.gap(study) else "one" if metric == "loss" else "slice"
has_verdicts = "verdict" in comparison.table
left, right = st.columns(2, gap="medium") if has_verdicts else (st.container(), st.container())
if has_verdicts:
    with left:
        st.subheader("Accuracy against retraining", anchor=False, help=ACCURACY_HELP)
        charts.pickable(
            comparison.plot(),
            "Each method's rank correlation with retraining",
            lambda line: view_state.go_to("explain", method=names[line], step=scope),
        )
        st.caption("Click a bar to explain with that estimator.")
        if (best := comparison.recommended) is not None:
            link = view_state.link("explain", method=best, step=scope)
            st.page_link(**link, label=f"Explain with {titles[best]}", icon=":material/troubleshoot:")
with right:
    heading = st.container()
    kind = url_choice.pick("Agreement", AGREEMENTS, size="small")
    matrix = comparison.agreement if kind == "rank" else comparison.overlap
    with heading:
        tables.heading("Agreement", matrix.copy, name=kind)
    pairs = [f"{first},{second}" for first in names for second in names]
    linked_pair = view_state.current().choices.get("compare.pair")
    cell = pairs.index(linked_pair) if linked_pair in pairs else None
    figure = checks.method_agreement(
        matrix.rename(index=titles, columns=titles), ".2f" if kind == "rank" else ".0%", cell
    )
    charts.pickable(figure, "How far the methods agree", lambda cell: view_state.update({"compare.pair": pairs[cell]}))
    if cell is not None:
        first, second = pairs[cell].split(",")
        st.markdown(
            f"**{titles[first]}** and **{titles[second]}** have {comparison.overlap.loc[first, second]:.0%} of their "
            f"top and bottom ten in common. Over all rows, their rank correlation is "
            f"{comparison.agreement.loc[first, second]:.2f}, where 1 is the same order and 0 is no relation."
        )
table = comparison.table.rename(index=titles).round(2)
tables.paged("Time and verdict", np.arange(len(table)), table.take, name="comparison", warnings=comparison.warnings)
st.caption("Methods share steps such as the Hessian, and the first one to need a step pays for it.")
call = python_snippet.call("compare", methods, measure=metric, **({} if verify else {"verify": False}))
python_snippet.show(study, f"comparison = {call}", "comparison.plot()")
