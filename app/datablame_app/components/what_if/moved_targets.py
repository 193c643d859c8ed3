"""What a change does to each prediction. `outcome` is the table of `Study.what_if`, and `target` a position in it."""

from functools import partial

import numpy as np
import pandas as pd
import streamlit as st

from datablame._service import OpenStudy
from datablame.plots import changes
from datablame.plots.style import Array
from datablame.results import beside
from datablame_app import view_state
from datablame_app.components.shared import charts, tables, target_picker, text


def in_words(study: OpenStudy, outcome: pd.DataFrame, target: int) -> str:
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
        return f"{opening}, and it is predicted as {text.strong(after)} in place of {text.strong(before)}."
    if after == row["label"]:
        verb = "is **mended**"
    elif before == row["label"]:
        verb = "is **broken**"
    else:
        verb = "changes"
    return f"{opening}. Its prediction {verb}: {text.strong(after)} in place of {text.strong(before)}."


def show_chart(study: OpenStudy, outcome: pd.DataFrame, target: int) -> None:
    figure = changes.before_and_after(outcome, study.scale_of("loss"), target)
    charts.pickable(figure, "Each target's loss before and after", partial(target_picker.choose, study))
    st.caption(f"Each point is a {study.targets.kind} row. Click one to follow it.")


def show_retrained(study: OpenStudy, outcome: pd.DataFrame, target: int) -> None:
    if outcome["estimated"].isna().all():  # A change of columns has none.
        _show_changed_predictions(study, outcome)
        return
    left, right = st.columns([2, 3], gap="medium")
    with left:
        tables.heading("Estimate against truth", lambda: outcome, name="what-if", warnings=study.warnings)
        figure = changes.estimate_against_truth(outcome, study.scale_of("loss"), target)
        charts.pickable(figure, "Each target's estimated and real change in loss", partial(target_picker.choose, study))
        st.caption(f"The ring is row {text.strong(study.targets.id_at(target))}. Click a point for another.")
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
