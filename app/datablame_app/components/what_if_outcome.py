"""What dropping or relabelling some training rows does: the estimate at once, and then the truth."""

from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from datablame._service import OpenStudy, Review
from datablame.jobs.requests import WhatIfRequest
from datablame.plots import changes
from datablame.plots.style import Array
from datablame.results import beside
from datablame_app.components import charts, gain, headlines, jobs, python_snippet, tables, text

_ACTIONS = {"drop": "go", "relabel": "get another label"}


def show(study: OpenStudy, positions: Array, target: int, *, all_targets_seen: bool) -> None:
    """If all the targets helped to choose these training rows, a gain is called optimistic."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(f"What if {text.count(len(positions), 'row')}", anchor=False, width="content")
        new_label = _pick_new_label(study)
        _save_button(study, positions, new_label)
    ids = study.data.train.ids[positions].tolist()
    change: dict[str, Any] = {"drop": ids} if new_label is None else {"relabel": dict.fromkeys(ids, new_label)}
    if all_targets_seen:
        change["seen"] = study.data.targets.ids.tolist()
    sentence = st.empty()
    estimate = jobs.result(study, WhatIfRequest(**change, retrain=False))
    sentence.markdown(headlines.what_if(study, target, estimate))
    if (reason := study.why_no_retraining) is not None:
        text.notices([*estimate.attrs["notes"], f"The model cannot be retrained, because {reason}."])
    elif (retrained := jobs.result_if_ready(study, WhatIfRequest(**change))) is not None:
        sentence.markdown(headlines.what_if(study, target, retrained))
        _show_retrained(study, retrained)
    tables.paged("The rows", positions, study.rows, name="changed-rows", visible=6)
    python_snippet.show(study, python_snippet.call("what_if", **change))


def _pick_new_label(study: OpenStudy) -> Any:
    """The label that the rows are to get, or None to drop them."""
    action = st.segmented_control(
        "Change",
        list(_ACTIONS),
        default="drop",
        required=True,
        format_func=_ACTIONS.__getitem__,
        label_visibility="collapsed",
    )
    if action == "drop":
        return None
    if study.has_classes:
        classes = study.data.classes.tolist()
        return st.selectbox("New label", classes, format_func=str, label_visibility="collapsed", width=200)
    median = float(np.median(study.data.train.labels))
    return st.number_input("New label", value=median, format="%g", label_visibility="collapsed", width=200)


def _save_button(study: OpenStudy, positions: Array, new_label: Any) -> None:
    meaning = "Saves this as a decision, to export or undo under Labels."
    if st.button("Add to the corrections", type="tertiary", icon=":material/playlist_add:", help=meaning):
        labelled_positions = study.data.train_positions[positions].tolist()
        if new_label is None:
            Review(study).decide(labelled_positions, "drop")
        else:
            Review(study).decide(labelled_positions, "relabel", [new_label] * len(positions))
        st.toast("Saved. Labels, under Finish, has the corrected data.")


def _show_retrained(study: OpenStudy, outcome: pd.DataFrame) -> None:
    gain.show(outcome.attrs["gain"])
    text.warnings(outcome.attrs["warnings"])
    text.notices(outcome.attrs["notes"])
    left, right = st.columns([2, 3], gap="medium")
    with left:
        tables.heading("Estimate against truth", lambda: outcome, name="what-if", warnings=outcome.attrs["warnings"])
        charts.show(changes.estimate_against_truth(outcome), "Each target's estimated and real change in loss")
    with right:
        _show_changed_predictions(study, outcome)


def _show_changed_predictions(study: OpenStudy, outcome: pd.DataFrame) -> None:
    before, after, labels = (outcome[name].to_numpy() for name in ("predicted_before", "predicted_after", "label"))
    if study.has_classes:
        changed = np.flatnonzero(before != after)
        mended = (after == labels)[changed].sum()
        broken = (before == labels)[changed].sum()
        title = f"{text.count(len(changed), 'prediction')} changed: {mended:,} mended, {broken:,} broken"
    else:
        changed = np.argsort(-np.abs(after - before), kind="stable")
        title = "Predictions that moved most"

    def rows(positions: Array) -> pd.DataFrame:
        predictions = pd.DataFrame({"before": before[positions], "after": after[positions]})
        return beside(predictions, study.data.targets.shown(positions))

    tables.paged(title, changed, rows, name="changed-predictions", visible=8)
