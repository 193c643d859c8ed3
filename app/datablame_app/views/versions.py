"""What changed since an older version of the data, and did it hurt?"""

from pathlib import Path

import numpy as np
import streamlit as st

from datablame import Diff
from datablame._service import FILE_TYPES, Draft, OpenStudy, list_studies
from datablame.jobs.requests import DiffRequest
from datablame.plots import findings as plots
from datablame_app import samples, view_state
from datablame_app.components.overview import rule_lists
from datablame_app.components.shared import charts, jobs, metric_choice, python_snippet, tables, text, url_choice

OLD, KIND, CAUSE = "versions.old", "versions.kind", "cause.number"


def choose_old(study_id: str) -> None:
    view_state.update({OLD: study_id, KIND: None, CAUSE: None})


def pick_old_version(study: OpenStudy, titles: dict[str, str]) -> None:
    """A sample's own, another kept study, or a file."""

    @text.showing_errors
    def keep(path: Path | None = None) -> None:
        if (file := path or view_state.widget_value("old version")) is not None:
            choose_old(Draft.as_old_version(study.definition, file, study.owner).keep(version_of=study.id))

    if (path := samples.old_version(study)) is not None:
        st.button("Compare with last month's version", type="primary", on_click=keep, args=(path,))
    left, right = st.columns(2)
    left.file_uploader("The older training data", FILE_TYPES["data"], key="old version", on_change=keep)
    if titles:
        binding = view_state.bound(OLD, None, choose_old)
        right.selectbox(
            "Or an earlier upload, or one of your studies",
            list(titles),
            index=None,
            format_func=titles.__getitem__,
            **binding,
        )


def show_diff(study: OpenStudy, diff: Diff) -> None:
    kinds = diff.kinds[diff.kinds["rows"] > 0]
    kind = url_choice.read(KIND, {name: name for name in kinds.index}.__getitem__, None)
    if len(kinds) > 1 or not len(diff.causes):  # One bar would only repeat the headline.
        st.subheader("By kind of change", anchor=False)
        figure = plots.harm_bars(kinds, diff.gain.scale, diff.gain.after, chosen=kinds.index.get_indexer([kind])[0])
        charts.pickable(
            figure,
            "The harm of each kind of change",
            lambda bar: view_state.update({KIND: kinds.index[bar], CAUSE: None}),
        )
    is_shown, title = np.ones(len(diff.rows), bool), "The changes"
    if kind is not None:
        is_shown, title = (diff.rows["change"] == kind).to_numpy(), f"The {kind} rows"
    if len(diff.causes):
        st.subheader("Causes", anchor=False)
        chosen, _ = rule_lists.pick_cause(diff._causes)
        if CAUSE in view_state.current().choices:
            is_shown, title = diff.rows.index.isin(diff.causes["rows"].iloc[chosen]), "The rows of this rule"
    worst_first = np.lexsort((diff.rows["score"], diff.rows["rank"]))
    unused = [] if diff.rows["edit"][is_shown].any() else ["edit"]
    tables.paged(
        f"{title}, the worst first",
        worst_first[is_shown[worst_first]],
        lambda lines: diff.with_cells(lines).drop(columns=unused),
        name="changes",
    )
    st.caption("The changes that retraining blames come first. A score is an estimate for one change by itself.")


study = view_state.open_study()
jobs.wait_for_model(study)
study.check_versions()
titles = {listing.id: listing.title for listing in list_studies(view_state.owner()) if listing.id != study.id}
titles = study.old_versions | titles
old = url_choice.read(OLD, {study_id: study_id for study_id in titles}.__getitem__, None)
if old is None:
    text.headline("Last month's data gave a better model? Bring that version, and see which changes are to blame.")
    pick_old_version(study, titles)
    st.stop()

top = st.container()
st.button(
    f"Comparing with {text.literal(text.short(titles[old]))}",
    icon=":material/close:",
    type="tertiary",
    help="Click to choose another version.",
    on_click=view_state.update,
    args=({OLD: None},),
)
measure = metric_choice.for_findings(study)
diff = jobs.result(study, DiffRequest(old=old, measure=measure))
with top:
    text.headline(text.with_strong(diff.summary, *diff.causes["rule"].head(1)))
if len(diff.rows):
    show_diff(study, diff)
text.remarks([*diff.warnings, *study.refit_remarks, *diff.notes])
opening = f"old = datablame.Study.open({OpenStudy.load(old, view_state.owner()).path!r})"
python_snippet.show(study, opening, f"study.diff(old{'' if measure is None else f', measure={measure!r}'})")
