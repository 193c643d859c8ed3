"""The checks beside a ranking: against real retraining, and across seeds."""

from functools import partial
from typing import Any

import numpy as np
import streamlit as st

from datablame import _service as service
from datablame_app import state
from datablame_app.charts import checks
from datablame_app.components import answers, selection, tables, text

_SEEDS = 10


def requested(title: str, icon: str, about: object, reason: str | None, meaning: str) -> bool:
    """A button that stays pressed for as long as the question is the same."""
    pressed, mark = state.notes("checks"), (title, repr(about))
    st.button(
        title,
        icon=f":material/{icon}:",
        disabled=reason is not None,
        help=meaning if reason is None else f"Unavailable because {text.literal(reason)}.",
        on_click=pressed.append,
        args=(mark,),
    )
    return mark in pressed


def wants_retraining(opened: service.Opened, asked: dict[str, Any]) -> bool:
    is_loss = asked.get("measure", "loss") == "loss" and "against" not in asked
    reason = opened.why_no_retraining or (
        None if is_loss else "it checks scores for the loss of one prediction or slice"
    )
    return requested(
        "Check by retraining",
        "fact_check",
        asked,
        reason,
        "Really trains the model again without these rows, to see whether the ranking is true.",
    )


def by_retraining(opened: service.Opened, name: str, asked: dict[str, Any]) -> None:
    found = answers.if_ready(opened, "_verified", question=name, arguments=asked)
    if found is None:
        return
    with st.container(border=True):
        alerts = {"holds": st.success, "weak": st.warning, "no better than random": st.error}
        alerts.get(found.verdict, st.info)(text.literal(found))
        text.warnings([warning for warning in found.warnings if warning not in opened.study.warnings])
        selection.plain(checks.removal(found, name == "self_influence"), "The real change in loss as rows are removed")
        tables.download(lambda: found.removal, "retraining")


def wants_seeds(opened: service.Opened, asked: dict[str, Any]) -> bool:
    is_loss = asked.get("measure", "loss") == "loss" and "against" not in asked
    reason = opened.why_no_retraining or (
        None if is_loss else "it averages scores for the loss of one prediction or slice"
    )
    return requested(
        "Try other seeds",
        "casino",
        asked,
        reason,
        f"Retrains {_SEEDS} times and ranks again, to see which rows stay on top.",
    )


def across_seeds(opened: service.Opened, asked: dict[str, Any]) -> None:
    arguments = {name: value for name, value in asked.items() if name != "joint"}
    table = answers.if_ready(opened, "expected_influence", seeds=_SEEDS, **arguments)
    if table is None:
        return
    with st.container(border=True):
        steady = [int((table[name] >= 0.8).sum()) for name in ("top_ten", "bottom_ten")]
        st.markdown(
            f"**{steady[0]}** of the ten most helpful rows and **{steady[1]}** of the ten most harmful stay there "
            f"in at least 8 of {_SEEDS} retrainings."
        )
        text.notices(table.attrs["notes"])
        columns = {
            "score": table["score"],
            "±": table["spread"],
            "in top ten": table[["top_ten", "bottom_ten"]].max(axis=1),
        }
        tables.paged(
            "Expected influence",
            np.argsort(-table["score"].abs().to_numpy(), kind="stable"),
            partial(opened.rows, **columns),
            "expected-influence",
            table.attrs["warnings"],
        )
