"""What should I change, and how much better is the model then?"""

from functools import partial

import numpy as np
import pandas as pd
import streamlit as st

from datablame import Error
from datablame._service import OpenStudy, Plan, Review, Step, as_phrase, repair_code
from datablame.jobs.requests import RepairRequest
from datablame.plots import changes as plots
from datablame.plots.style import Array
from datablame.row_display import edit_in_words
from datablame.wording import capitalised
from datablame_app import view_state
from datablame_app.components.overview import finding_cards
from datablame_app.components.shared import charts, jobs, metric_choice, python_snippet, tables, text

SWITCH = "switch."
BADGES = {"offered": " :violet-badge[your call]", "left out": " :gray-badge[left out]"}
SET_BY_HELP = "A label that is set by the model was inferred, and nobody has checked it."
NEXT_STEPS = (
    ("labels", "review", "Check some labels yourself: only random checks can tell how many are wrong"),
    ("explain", "slice", "See which training rows are behind the worst predictions"),
    ("what_if", None, "Try dropping or relabelling rows that you suspect"),
    ("versions", None, "Compare with an older version of the data that gave a better model"),
)


def switched(position: str) -> tuple[str, ...]:
    """The steps that the link has switched on, or off."""
    choices = view_state.current().choices.items()
    return tuple(sorted(name[len(SWITCH) :] for name, x in choices if name.startswith(SWITCH) and x == position))


def show_step(step: Step) -> None:
    name, is_on = SWITCH + step.name, step.state == "taken"
    is_on_unasked = step.state == "switched off" or (is_on and not step.is_forced)

    def handle_switch(wanted: bool) -> None:
        view_state.update({name: None if wanted == is_on_unasked else "on" if wanted else "off"})

    words = capitalised(as_phrase(step.change)) if is_on else f"Would have {as_phrase(step.change)}"
    label = f"**{step.title}** · {text.literal(words)}{BADGES.get(step.state, '')}"
    verdict = None if step.gain is None else text.literal(step.gain)
    st.toggle(label, help=verdict, **view_state.bound(name, is_on, handle_switch))
    why_not = f"It is left out: {step.why_left_out}." if step.state == "left out" else ""
    st.caption(" ".join(map(text.from_engine, (step.proposal.reason, step.proposal.question, why_not))))


def show_downloads(review: Review, plan: Plan, log: pd.DataFrame) -> None:
    export = review.export(plan)
    with st.container(horizontal=True):
        if plan.taken:
            options = {"key": "download-corrected", "type": "primary", "icon": ":material/download:"}
            tables.download_button("Repaired data", export.content, export.file_name, **options)
        tables.download_button(
            "Report",
            partial(review.report, plan),
            file_name="repair-report.html",
            mime="text/html",
            key="download-report",
            help="One HTML file to send to a colleague.",
            icon=":material/description:",
        )
        if plan.taken and st.button("Continue with the repaired data", icon=":material/arrow_forward:"):
            with st.spinner("Making the new study"):
                view_state.go_to_study(review.keep_repaired_study(plan), "data", choices=metric_choice.choices())
        if plan.taken:
            tables.download(lambda: log.set_index("row"), name="changes", label="Log of changes")
    text.notices(export.notes if plan.taken else [])


def show_changed_rows(study: OpenStudy, review: Review, log: pd.DataFrame) -> None:
    """Each change beside its row as it was."""
    positions = study.data.labelled.ids.get_indexer(pd.Index(log["row"]))
    log, positions = log[positions >= 0], positions[positions >= 0]
    if not len(log):
        return

    def rows(lines: Array) -> pd.DataFrame:
        changes = log.iloc[lines]
        edits = [
            "dropped" if one.action == "drop" else edit_in_words(one.column, one.old, one.new)
            for one in changes.itertuples()
        ]
        return review.rows(positions[lines], pd.DataFrame({"edit": edits, "set by": changes["set_by"]}))

    st.subheader(text.count(len(log), "change"), anchor=False, help=SET_BY_HELP)
    tables.pages(np.arange(len(log)), rows, key="changed-rows", alt="the changed rows, before and after")


def show_search(study: OpenStudy, plan: Plan) -> None:
    """With nothing to mend: each kind of fault as the overview tells it, and where a person may still find one."""
    st.subheader("What was looked for", anchor=False)
    finding_cards.show(study, plan.findings)
    st.subheader("What to try next", anchor=False)
    with st.container(gap=None):
        for page, step, label in NEXT_STEPS:
            if page != "labels" or not (plan.outlook or study.definition.verified == "all"):
                st.page_link(**view_state.link(page, step=step), label=label, icon=":material/arrow_forward:")


def offer_decisions_alone(review: Review) -> None:
    """While there is no repair, a review's work can be taken away all the same."""
    if review.changes:
        export = review.export()
        tables.download_button("The data with your decisions alone", export.content, export.file_name, type="tertiary")


study = view_state.open_study()
jobs.wait_for_model(study)
review, measure = view_state.review(study), metric_choice.for_findings(study)
try:
    request = RepairRequest(measure, skip=switched("off"), take=switched("on"))
    plan = jobs.result_if_ready(study, review.so_far(request))
except Error as error:
    plan = None
    text.warnings([error])
    if switches := [name for name in view_state.current().choices if name.startswith(SWITCH)]:
        st.button("Reset the switches", on_click=view_state.update, args=(dict.fromkeys(switches),))
if plan is None:
    offer_decisions_alone(review)
    st.stop()

text.headline(text.literal(plan.summary))
remarks = [*study.refit_remarks, *plan.remarks]
text.warnings([remark for remark in remarks if remark.level == "warning"])
has_chart = plan.gain is not None and bool(plan.taken)
chart, switches_column = st.columns([6, 5], gap="large") if has_chart else (None, st.container())
if chart is not None:
    with chart:
        charts.plain(plots.waterfall(plan), "The metric step by step")
with switches_column, st.container(gap="xsmall"):
    for step in plan.steps:
        show_step(step)
log = review.log(plan)
show_downloads(review, plan, log)
text.notices([remark for remark in remarks if remark.level != "warning"])
if plan.outlook:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(text.literal(plan.outlook), width="content")
        st.page_link(**view_state.link("labels", step="review"), label="Go to the review", icon=":material/rule:")
if plan.findings:
    show_search(study, plan)
show_changed_rows(study, review, log)
later = "# For a later file, make the study with datablame.Study(model, file, ...) instead."
python_snippet.show(study, later, repair_code(plan), f"repair.export({review.file_name!r})")
