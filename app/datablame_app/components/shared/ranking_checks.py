"""The checks beside a ranking: against real retraining, and across seeds."""

from functools import partial
from typing import TypeVar
from zlib import crc32

import numpy as np
import streamlit as st

from datablame._service import OpenStudy
from datablame.jobs.requests import ExpectedInfluenceRequest, InfluenceRequest, Request, VerifyRequest
from datablame.plots.style import Array
from datablame_app import view_state
from datablame_app.components.shared import charts, jobs, tables, text
from datablame_app.components.shared.estimator_form import Ranking
from datablame_app.components.shared.row_cards import OnPick

Result = TypeVar("Result")
_SEEDS = 10


def retraining_button(study: OpenStudy, ranking: Ranking) -> bool:
    why_not = study.why_no_retraining
    if isinstance(ranking, InfluenceRequest) and ranking.measure == "prediction":
        why_not = why_not or "it checks scores for the loss or a metric, and not for the prediction"
    meaning = "Really trains the model again without these rows, to see whether the ranking is true."
    return _sticky_button(
        "Check by retraining", ranking, name="check.retraining", icon="fact_check", meaning=meaning, why_not=why_not
    )


def seeds_button(study: OpenStudy, ranking: InfluenceRequest) -> bool:
    why_not = study.why_no_retraining
    if ranking.measure != "loss" or ranking.against is not None:
        why_not = why_not or "it averages scores for the loss of one prediction or slice"
    meaning = f"Retrains {_SEEDS} times and ranks again, to see which rows stay on top."
    return _sticky_button(
        "Try other seeds", ranking, name="check.seeds", icon="casino", meaning=meaning, why_not=why_not
    )


def show_retraining(study: OpenStudy, ranking: Ranking, scores: Array) -> None:
    """`scores` has one for each training row. A click on the curve selects the rows that were removed there."""
    verification = _result_in_view(study, VerifyRequest(ranking), key="reveal-retraining")
    if verification is None:
        return
    removal = verification.removal
    with st.container(border=True, key="reveal-retraining-done"):
        alerts = {"holds": st.success, "weak": st.warning, "no better than random": st.error}
        alerts.get(verification.verdict, st.info)(text.literal(verification))
        text.warnings([warning for warning in verification.warnings if warning not in study.warnings])
        if removal is not None:
            order = np.argsort(-scores, kind="stable")
            charts.pickable(
                verification.plot(),
                "The real change in loss as rows are removed",
                lambda count: view_state.select(order[:count] if count >= 0 else order[count:]),
            )
        with st.container(horizontal=True, horizontal_alignment="distribute"):
            if removal is not None:
                tables.download(lambda: removal, name="retraining")
            _hide_button("check.retraining")


def show_seeds(study: OpenStudy, ranking: InfluenceRequest, about: tables.About, on_pick: OnPick) -> None:
    request = ExpectedInfluenceRequest(
        method=ranking.method, targets=ranking.targets, seeds=_SEEDS, options=ranking.options
    )
    expected = _result_in_view(study, request, key="reveal-seeds")
    if expected is None:
        return
    table = expected.table
    shares = table[["top_ten", "bottom_ten"]]
    with st.container(border=True, key="reveal-seeds-done"):
        st.markdown(expected.summary)
        text.notices(expected.notes)
        findings = {"score": table["score"], "±": table["spread"], "in top ten": shares.max(axis=1)}
        tables.paged(
            "Expected influence",
            np.argsort(-table["score"].abs().to_numpy(), kind="stable"),
            partial(study.rows, **findings),
            name="expected-influence",
            warnings=expected.warnings,
            about=about,
            on_pick=on_pick,
        )
        _hide_button("check.seeds")


def _result_in_view(study: OpenStudy, request: Request[Result], *, key: str) -> Result | None:
    """`assets/page.js` scrolls to a container whose key starts with `reveal-`, when it first appears."""
    with st.container(key=key):
        return jobs.result_if_ready(study, request)


def _hide_button(name: str) -> None:
    st.button(
        "Hide",
        key=f"hide {name}",
        icon=":material/close:",
        type="tertiary",
        on_click=view_state.update,
        args=({name: None},),
    )


def _sticky_button(label: str, ranking: Ranking, *, name: str, icon: str, meaning: str, why_not: str | None) -> bool:
    """Whether the button is switched on for this very ranking. A second press hides the check."""
    checksum = f"{crc32(repr(ranking).encode()):x}"
    is_on = view_state.current().choices.get(name) == checksum
    st.button(
        label,
        type="primary" if is_on else "secondary",
        size="medium",
        icon=f":material/{icon}:",
        disabled=why_not is not None,
        help=meaning if why_not is None else f"Unavailable because {text.literal(why_not)}.",
        on_click=view_state.update,
        args=({name: None if is_on else checksum},),
    )
    return is_on and why_not is None
