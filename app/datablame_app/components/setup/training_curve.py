"""A network's training loss. A click says how far training had come by then."""

from collections.abc import Sequence

import streamlit as st

from datablame.plots import performance
from datablame_app import view_state
from datablame_app.components.shared import charts, text, url_choice


def show(losses: Sequence[float]) -> None:
    positions = {str(position): position for position in range(len(losses))}
    marked = url_choice.read("training.point", positions.__getitem__, None)
    charts.pickable(
        performance.loss_curve(losses, height=200, marked=marked),
        "The training loss",
        lambda position: view_state.update({"training.point": str(position)}),
    )
    st.caption("Click the curve to see how far training had come." if marked is None else _in_words(losses, marked))


def _in_words(losses: Sequence[float], position: int) -> str:
    first, here, last = losses[0], losses[position], losses[-1]
    sentence = (
        f"After **{(position + 1) / len(losses):.0%}** of training the loss was {text.strong(here)}, "
        f"on its way from {text.literal(text.short(first))} to {text.literal(text.short(last))}."
    )
    if last < first and last <= here <= first:
        sentence += f" That is {(first - here) / (first - last):.0%} of the whole fall."
    return sentence
