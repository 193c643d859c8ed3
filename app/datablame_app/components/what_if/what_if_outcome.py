"""What dropping or relabelling some training rows does: the estimate at once, and then the truth."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from datablame import Error, Gain
from datablame._service import OpenStudy, Outcome
from datablame.jobs.requests import WhatIfRequest
from datablame.plots import changes
from datablame.plots.style import Array
from datablame.results import beside
from datablame_app import view_state
from datablame_app.components.shared import (
    charts,
    gain,
    jobs,
    metric_choice,
    python_snippet,
    tables,
    target_picker,
    text,
    url_choice,
)

_ACTIONS = {"drop": "are dropped", "relabel": "are relabelled"}


@dataclass(frozen=True, eq=False)
class Trial:
    """A change, and what is known of it so far."""

    arguments: dict[str, Any]
    """Those of `Study.what_if`."""
    outcome: Outcome | None
    """None while it is on its way, and if the change is refused."""

    @property
    def gain(self) -> Gain | None:
        return None if self.outcome is None else self.outcome.gain


def pick_change(study: OpenStudy, positions: Array) -> dict[str, Any]:
    """What is to become of these training rows, as arguments of `Study.what_if`."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**What if {text.count(len(positions), 'row')}**", width="content")
        new_label = _pick_new_label(study)
    ids = study.data.train.ids[positions].tolist()
    return {"drop": ids} if new_label is None else {"relabel": dict.fromkeys(ids, new_label)}


def show_verdict(study: OpenStudy, change: dict[str, Any], target: int | None, gap: dict[str, Any]) -> Trial:
    """`gap` has `targets` and `against`, or nothing."""
    arguments = change | {"measure": metric_choice.current(study), **gap}
    try:
        trial = Trial(arguments, _best_outcome(study, arguments))
    except Error as refusal:
        text.error(refusal)
        return Trial(arguments, outcome=None)
    if trial.outcome is not None:
        if trial.gain is not None:
            gain.show(trial.gain)
        if target is not None:
            st.markdown(_effect_on_target(study, target, trial.outcome.table))
        if change.keys() & {"drop", "relabel"}:
            _save_button(study, change)
    return trial


def show_details(study: OpenStudy, trial: Trial) -> None:
    if trial.outcome is not None:
        text.warnings([*study.warnings, *(remark for remark in trial.outcome.remarks if remark.level == "warning")])
        text.notices([remark for remark in trial.outcome.remarks if remark.level != "warning"])
    if trial.outcome is not None and trial.gain is not None:
        _show_retrained(study, trial.outcome.table)
    if len(positions := _positions(study, [*trial.arguments.get("drop", ()), *trial.arguments.get("relabel", ())])):
        tables.paged("The rows", positions, study.data.labelled.shown, name="changed-rows", visible=6)
    python_snippet.show(study, python_snippet.call("what_if", **trial.arguments))


def _positions(study: OpenStudy, ids: list[Any]) -> Array:
    return np.asarray(study.data.labelled.ids.get_indexer(pd.Index(ids)))


def _best_outcome(study: OpenStudy, arguments: dict[str, Any]) -> Outcome | None:
    estimate = jobs.result_if_ready(study, WhatIfRequest(**arguments, retrain=False))
    if estimate is None:
        return None
    if (reason := study.why_no_retraining) is not None:
        text.notices([f"The model cannot be retrained, because {reason}."])
        return estimate
    retrained = jobs.result_if_ready(study, WhatIfRequest(**arguments))
    return estimate if retrained is None else retrained


def _pick_new_label(study: OpenStudy) -> Any:
    """The label that the rows are to get, or None to drop them."""
    unlabelled: dict[str, Any] = {"label_visibility": "collapsed"}
    action = url_choice.one_of("Change", _ACTIONS, name="change.action", format_func=_ACTIONS.get, **unlabelled)
    if action == "drop":
        return None
    if study.has_classes:
        classes = study.data.classes.tolist()
        return url_choice.one_of("New label", classes, name="change.label", format_func=str, **unlabelled)
    median = float(np.median(study.data.train.labels))
    typed = url_choice.number("New label", name="change.label", placeholder=text.cell(median), **unlabelled)
    return median if typed is None else typed


def _effect_on_target(study: OpenStudy, target: int, outcome: pd.DataFrame) -> str:
    row = outcome.iloc[[target]].to_dict("records")[0]
    scale = study.scale_of("loss")
    subject = f"the {scale.word} on {study.targets.kind} row {text.strong(study.targets.id_at(target))}"
    if view_state.current().target is None:  # Nobody chose it, so it could pass for the verdict.
        subject += " (the worst prediction)"
    if "retrained" not in row and np.isnan(row["estimated"]):
        return "A change of columns has no quick estimate."
    if "retrained" not in row:
        return f"By the estimate, {subject} {scale.movement(row['before'], row['estimated'])}."
    opening = f"After real retraining, {subject} {scale.movement(row['before'], row['retrained'])}"
    before, after = row["predicted_before"], row["predicted_after"]
    if text.short(before) == text.short(after):
        return f"{opening}, and it is still predicted as {text.strong(after)}."
    if not study.has_classes:
        verb = "moves"
    elif after == row["label"]:
        verb = "is **mended**"
    elif before == row["label"]:
        verb = "is **broken**"
    else:
        verb = "changes"
    return f"{opening}. Its prediction {verb}: {text.strong(after)} in place of {text.strong(before)}."


def _save_button(study: OpenStudy, change: dict[str, Any]) -> None:
    """It saves the rows that were on show, even if the next drawing would choose others."""
    review = view_state.review(study)
    labels = change.get("relabel", {})
    dropped, relabelled = _positions(study, change.get("drop", [])), _positions(study, list(labels))
    new = np.array(list(labels.values()), object)
    is_saved = np.r_[
        review.decided_so(dropped.tolist(), "drop"),
        review.decided_so(relabelled.tolist(), "relabel", new.tolist()) if labels else np.zeros(0, bool),
    ]
    is_otherwise = np.isin(np.r_[dropped, relabelled], review.positions) & ~is_saved
    is_due = ~is_saved
    if count := int(is_otherwise.sum()):
        st.caption(f"You have decided {count:,} of these rows otherwise. That stays, unless you replace it.")
        if not st.checkbox(f"Replace {text.count(count, 'earlier decision')}", key=f"replace {hash(repr(change))}"):
            is_due &= ~is_otherwise
    to_drop, to_relabel = np.split(is_due, [len(dropped)])

    def save() -> None:
        is_bulk = len(is_due) > 1
        if to_drop.any():
            review.decide(dropped[to_drop].tolist(), "drop", bulk=is_bulk)
        if to_relabel.any():
            review.decide(relabelled[to_relabel].tolist(), "relabel", new[to_relabel].tolist(), bulk=is_bulk)
        st.toast("Saved. Repair has the corrected data.")

    is_done = is_saved.any() and not is_due.any()
    st.button(
        "In your corrections" if is_done else "Add to the corrections",
        icon=":material/check:" if is_done else ":material/playlist_add:",
        help="Saves this as a decision, to export, change or undo under Labels.",
        disabled=not is_due.any(),
        on_click=text.showing_errors(save),
    )


def _show_retrained(study: OpenStudy, outcome: pd.DataFrame) -> None:
    left, right = st.columns([2, 3], gap="medium")
    with left:
        tables.heading("Estimate against truth", lambda: outcome, name="what-if", warnings=study.warnings)
        target = target_picker.current(study)
        charts.pickable(
            changes.estimate_against_truth(outcome, target=target),
            "Each target's estimated and real change in loss",
            partial(target_picker.choose, study),
        )
        st.caption(f"{_effect_on_target(study, target, outcome)} Click a point for another.")
    with right:
        _show_changed_predictions(study, outcome)


def _show_changed_predictions(study: OpenStudy, outcome: pd.DataFrame) -> None:
    before, after, labels = (outcome[name].to_numpy() for name in ("predicted_before", "predicted_after", "label"))
    if study.has_classes:
        changed = np.flatnonzero(before != after)
        if not len(changed):
            st.subheader("No prediction changes", anchor=False)
            st.caption("Every row is given the same class as before. Only the model's confidence moves.")
            return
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
