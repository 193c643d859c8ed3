"""The family tree of the estimators."""

import streamlit as st

from datablame._service import ESTIMATORS
from datablame_app import view_state
from datablame_app.components.shared import estimator_form, text, url_choice

_FAMILIES = {
    "retraining": "Train again without the row, and look. Few assumptions, many fits.",
    "static gradient": "Read the row's effect off the gradients of the final model.",
    "dynamic gradient": "Follow the row through the course of training.",
    "kernel": "Ask which rows the model treats as alike, and which way their labels pull.",
    "likelihood": "Ask how much likelier training has made a row's own text.",
}


def show() -> None:
    text.headline(
        f"The {len(ESTIMATORS)} methods fall into {len(_FAMILIES)} families, by what they look at. Click one."
    )
    chosen = url_choice.read("family.method", ESTIMATORS.__getitem__, ESTIMATORS["loo"])
    for (family, idea), column in zip(_FAMILIES.items(), st.columns(len(_FAMILIES), border=True), strict=True):
        with column, st.container(gap="xsmall"):
            st.markdown(f"**{family.capitalize()}**")
            st.caption(idea)
            with st.container(horizontal=True, gap="xsmall"):
                for estimator in ESTIMATORS.values():
                    if estimator.family == family:
                        st.button(
                            estimator.title,
                            type="primary" if estimator is chosen else "secondary",
                            size="small",
                            on_click=view_state.update,
                            args=({"family.method": estimator.name},),
                        )
    st.markdown(f"**{chosen.title}.** {chosen.idea}")
    estimator_form.describe(chosen)
