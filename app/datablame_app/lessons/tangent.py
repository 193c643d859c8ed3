"""The influence function is the tangent to the loss, as a function of one row's weight."""

from functools import lru_cache

import numpy as np
import pandas as pd
import streamlit as st

from datablame.plots import lessons as plots
from datablame.plots.style import Array
from datablame_app import view_state
from datablame_app.components.shared import charts, text, url_choice
from datablame_app.lessons.moons import shared_moons

_STEP = 0.1
_WEIGHTS = np.linspace(0, 3, 31)


def influence_scores() -> Array:
    moons = shared_moons(trees=False)
    return np.asarray(moons.study.influence("influence-function", targets=[moons.hardest_target]).values[0])


@lru_cache
def loss_curves(row: int) -> pd.DataFrame:
    """By the row's weight: the hardest target's `real` loss, and the `tangent` at a weight of 1."""
    moons = shared_moons(trees=False)
    losses = moons.loss_by_weight(row, moons.hardest_target, _WEIGHTS)
    tangent = np.interp(1, _WEIGHTS, losses) + influence_scores()[row] * (1 - _WEIGHTS)
    return pd.DataFrame({"real": losses, "tangent": tangent}, index=_WEIGHTS)


def show() -> None:
    top = st.container()
    scores = influence_scores()
    with st.container(horizontal=True, gap="large"):
        row = url_choice.one_of(
            "Training row",
            np.argsort(-np.abs(scores))[:10].tolist(),
            name="lesson.row",
            format_func=lambda row: f"Row {row}, which {'helps' if scores[row] > 0 else 'hurts'}",
            width=260,
        )
        weight = url_choice.slider("Its weight", 0.0, 3.0, name="lesson.weight", default=0.0, step=_STEP, width=420)
    curves = loss_curves(row)
    position = round(weight / _STEP)
    change = curves.iloc[position] - curves.iloc[round(1 / _STEP)]
    with top:
        text.headline(
            f"At a weight of **{weight:.1f}**, the loss really changes by **{change['real']:+.3f}**, "
            f"and the tangent says **{change['tangent']:+.3f}**."
        )
    charts.pickable(
        plots.tangent(curves, position),
        "The loss as one row's weight changes",
        lambda clicked: view_state.update({"lesson.weight": f"{_WEIGHTS[clicked]:.1f}"}),
    )
    st.caption(
        "The influence function is the slope of this curve at a weight of 1. It is exact for a nudge, and removing "
        "a row is more than a nudge. The Newton step allows for the bend, and leave-one-out goes all the way."
    )
