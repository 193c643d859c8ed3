"""What dropping or relabelling some training rows does: the estimate at once, and then the truth."""

from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from datablame import _service as service
from datablame_app.charts import checks
from datablame_app.charts.points import Array
from datablame_app.components import answers, findings, gain, selection, snippet, tables, text


def show(opened: service.Opened, positions: Array, target: int) -> None:
    ids, new = opened.data.train.ids[positions].tolist(), _new_label(opened, len(positions), positions)
    change: dict[str, Any] = {"drop": ids} if new is None else {"relabel": dict.fromkeys(ids, new)}
    sentence = st.empty()
    outcome = answers.get(opened, "what_if", retrain=False, **change)
    sentence.markdown(findings.outcome(opened, target, outcome))
    if (reason := opened.why_no_retraining) is not None:
        text.notices([*outcome.attrs["notes"], f"The model cannot be retrained, because {reason}."])
    elif (retrained := answers.if_ready(opened, "what_if", **change)) is not None:
        sentence.markdown(findings.outcome(opened, target, retrained))
        _truth(opened, retrained)
    tables.paged("The rows", positions, opened.rows, "changed-rows", visible=6)
    snippet.show(opened, snippet.call("what_if", **change))


def _new_label(opened: service.Opened, count: int, positions: Array) -> Any:
    """None to drop the rows."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(f"What if {text.count(count, 'row')}", anchor=False, width="content")
        action = st.segmented_control(
            "Change",
            ("drop", "relabel"),
            default="drop",
            required=True,
            format_func={"drop": "go", "relabel": "get another label"}.__getitem__,
            label_visibility="collapsed",
        )
        new: Any = None
        if action == "relabel" and opened.data.task == "classification":
            new = st.selectbox(
                "New label", opened.data.classes.tolist(), format_func=str, label_visibility="collapsed", width=200
            )
        elif action == "relabel":
            new = st.number_input(
                "New label",
                value=float(np.median(opened.data.train.labels)),
                format="%g",
                label_visibility="collapsed",
                width=200,
            )
        if st.button(
            "Add to the corrections",
            type="tertiary",
            icon=":material/playlist_add:",
            help="Saves this as a decision, to export or undo under Labels.",
        ):
            service.Review(opened).decide(
                opened.data.train_positions[positions].tolist(),
                "drop" if new is None else "relabel",
                None if new is None else [new] * count,
            )
            st.toast("Saved. Labels, under Finish, has the corrected data.")
    return new


def _truth(opened: service.Opened, outcome: pd.DataFrame) -> None:
    gain.show(outcome)
    text.warnings(outcome.attrs["warnings"])
    text.notices(outcome.attrs["notes"])
    before, after, label = (outcome[name].to_numpy() for name in ("predicted_before", "predicted_after", "label"))
    left, right = st.columns([2, 3], gap="medium")
    with left:
        tables.heading("Estimate against truth", lambda: outcome, "what-if", outcome.attrs["warnings"])
        selection.plain(checks.estimate_against_truth(outcome), "Each target's estimated and real change in loss")
    if opened.data.task == "regression":
        title, moved = "Predictions that moved most", np.argsort(-np.abs(after - before), kind="stable")
    else:
        moved = np.flatnonzero(before != after)
        title = (
            f"{text.count(len(moved), 'prediction')} changed: {(after == label)[moved].sum():,} mended, "
            f"{(before == label)[moved].sum():,} broken"
        )
    with right:
        tables.paged(
            title,
            moved,
            lambda some: service.beside(
                pd.DataFrame({"before": before[some], "after": after[some]}), opened.data.targets.shown(some)
            ),
            "changed-predictions",
            visible=8,
        )
