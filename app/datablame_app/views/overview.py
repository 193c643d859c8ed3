"""What is wrong with my data, and what does it cost me?"""

from collections.abc import Iterator
from contextlib import suppress

import streamlit as st

from datablame import Error
from datablame._service import DIAGNOSES, Finding, Job, OpenStudy, Overview, Plan
from datablame.jobs.requests import CausesRequest, FindingRequest, RepairRequest
from datablame_app import view_state
from datablame_app.components.overview import finding_cards, rule_lists
from datablame_app.components.shared import jobs, metric_choice, python_snippet, text


def ready_findings(study: OpenStudy, measure: str | None) -> Iterator[Finding]:
    """The quickest first, and one job at a time, so that another page's question need not wait behind them."""
    kinds, review = list(DIAGNOSES), view_state.review(study)
    while kinds:
        request = review.so_far(FindingRequest(kind=kinds.pop(0), measure=measure))
        if (finding := jobs.result_if_ready(study, request)) is not None:
            yield finding
        elif (status := Job(study, request).status()) is not None and status.is_active and kinds:
            st.caption(f"Then: {', '.join(DIAGNOSES[kind].title.lower() for kind in kinds)}.")
            return


def show_offer(plan: Plan) -> None:
    """The gain that a repair would bring, and what a review would add to it."""
    if not plan.taken and not plan.outlook and all(step.state != "offered" for step in plan.steps):
        return
    words, link = st.container(border=True, key="offer").columns([6, 1], vertical_alignment="center")
    summary = text.literal(plan.summary) if plan.taken else "No step clearly helps yet."
    words.markdown(f"**A repair:** {summary}" + (f" :gray[{text.literal(plan.outlook)}]" if plan.outlook else ""))
    link.page_link(**view_state.link("repair"), label="Go to Repair", icon=":material/build:")


def show_cards(study: OpenStudy, measure: str | None) -> None:
    """Those that are ready come first, the costliest at the top, and the others show their progress below."""
    top, offer, cards, waiting = st.container(key="finding").empty(), st.container(), st.container(), st.container()
    top.markdown("Looking for what is wrong. Each card appears when it is ready.")
    with waiting:
        overview = Overview.of(ready_findings(study, measure))
    ready = overview.findings
    if len(ready) == len(DIAGNOSES) or any(one.state == "fault" for one in ready):
        top.markdown(text.with_strong(overview.headline, ready[0].subject))
    with cards:
        finding_cards.show(study, ready)
    if len(ready) == len(DIAGNOSES):
        with waiting, suppress(Error):  # The Repair page says why there is none.
            request = view_state.review(study).so_far(RepairRequest(measure, skip=(), take=()))
            if (plan := jobs.result_if_ready(study, request)) is not None:
                with offer:
                    show_offer(plan)
    text.remarks([*study.refit_remarks, *overview.remarks])
    if study.notices:
        label = f"{text.count(len(study.notices), 'note')} on how your data and model were read"
        st.page_link(**view_state.link("data"), label=label, icon=":material/info:")
    python_snippet.show(
        study, *(python_snippet.call(name, measure=measure) for name in ("overview", "causes", "weak_slices"))
    )


study = view_state.open_study()
jobs.wait_for_model(study)
measure = metric_choice.for_findings(study)
step = view_state.current().step
if step in ("causes", "slices"):
    st.page_link(**view_state.link("overview", step=None), label="All the findings", icon=":material/arrow_back:")
if step == "causes":
    causes = jobs.result(study, view_state.review(study).so_far(CausesRequest(measure=measure)))
    count = len(causes.confirmed)
    text.headline(f"Retraining confirms **{text.count(count, 'cause') if count else 'no cause'}**.")
    rule_lists.show_causes(study, causes)
    python_snippet.show(study, python_snippet.call("causes", measure=measure))
elif step == "slices":
    rule_lists.show_weak_slices(study, measure)
else:
    show_cards(study, measure)
