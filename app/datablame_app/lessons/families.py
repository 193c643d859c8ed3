"""The family tree of the estimators."""

import streamlit as st

from datablame._service import ESTIMATORS
from datablame.plots import style
from datablame_app.components import estimator_form, text

_FAMILIES = {
    "retraining": "Train again without the row, and look. Few assumptions, many fits.",
    "static gradient": "Read the row's effect off the gradients of the final model.",
    "dynamic gradient": "Follow the row through the course of training.",
    "kernel": "Ask which rows the model treats as alike, and which way their labels pull.",
}
_GRAPH_STYLE = (
    f'node [shape=box, style="rounded,filled", color="{style.ACCENT}", fontcolor=white, fontname=Helvetica]; '
    f'edge [color="{style.NEUTRAL}", arrowhead=none]; bgcolor=transparent; nodesep=0.6; ranksep=0.25'
)


def show() -> None:
    text.headline(f"The {len(ESTIMATORS)} methods fall into four families, by what they look at.")
    members = {
        family: [estimator for estimator in ESTIMATORS.values() if estimator.family == family] for family in _FAMILIES
    }
    branches = []
    for family, estimators in members.items():
        titles = "\\n".join(estimator.title for estimator in estimators)
        branches.append(f'"Influence" -> "{family.capitalize()}" -> "{titles}"')
    st.graphviz_chart(f"digraph {{ {_GRAPH_STYLE}; {'; '.join(branches)} }}", width=640)
    for family, estimators in members.items():
        st.subheader(family.capitalize(), anchor=False)
        st.caption(_FAMILIES[family])
        for estimator in estimators:
            with st.expander(f"**{estimator.title}.** {estimator.idea}"):
                estimator_form.describe(estimator)
