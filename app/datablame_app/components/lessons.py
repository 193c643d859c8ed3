"""The lessons of the Learn page."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from datablame import _service as service
from datablame._service import lessons
from datablame_app import state
from datablame_app.charts import lessons as charts
from datablame_app.charts import style
from datablame_app.components import estimator_form, selection, text

_FAMILIES = {
    "retraining": "Train again without the row, and look. Few assumptions, many fits.",
    "static gradient": "Read the row's effect off the gradients of the final model.",
    "dynamic gradient": "Follow the row through the course of training.",
}


def _clickable(figure: go.Figure, alt: str, on_points: Callable[[list[Any]], None]) -> None:
    clicks = state.notes(alt)
    key = f"{alt} {len(clicks)}"

    def selected() -> None:
        on_points(state.widget(key).selection["points"])
        clicks.append(None)

    st.plotly_chart(
        figure,
        key=key,
        alt=alt,
        on_select=selected,
        selection_mode=("points", "box") if figure.layout.dragmode else "points",
        config={"displayModeBar": False},
    )


def outliers() -> None:
    lead, clicked = st.container(), state.notes("outlier")
    at = clicked[-1] if clicked else (13.0, -5.0)
    count = round(
        st.slider("Share of outliers", 0.0, 60.0, 2.5, 2.5, format="%.1f%%", width=420) * lessons.LINE_POINTS / 100
    )
    found = lessons.outliers(count, at)
    with lead:
        text.finding(
            f"The true slope is 0.5. With **{text.count(count, 'outlier')}** among {lessons.LINE_POINTS} points, "
            f"least squares finds **{found.squares[0]:.2f}**, and least median of squares **{found.median[0]:.2f}**."
        )
    left, right = st.columns(2, gap="medium")
    with left:
        _clickable(
            charts.lines(found, count),
            "Two lines through points with outliers",
            lambda points: clicked.extend((one["x"], one["y"]) for one in points),
        )
        st.caption(
            "Click anywhere to move the outliers there."
            + f" This one has a Cook's distance of {found.distance:.3g}." * (count == 1)
        )
    with right:
        selection.plain(charts.breakdown(lessons.slopes_by_outliers(at), count), "The slopes as outliers are added")
        st.caption(
            "The breakdown point is the share of rows that can carry a fit off without bound. For least squares, "
            "one row is enough. The median ignores the worse half of the residuals, so it holds until half are bad."
        )


def classifier() -> None:
    lead, targets, removed = st.container(), state.notes("test point"), state.notes("removed points")
    line, names = (
        st.container(horizontal=True, vertical_alignment="bottom"),
        [name for name, one in service.ESTIMATORS.items() if one.pairwise],
    )
    estimator = service.find_estimator(
        line.selectbox("Estimator", names, format_func=lambda name: service.ESTIMATORS[name].title, width=260)
    )
    moons = lessons.moons(estimator.name == "boostin")
    target = targets[-1] if targets else moons.hardest
    with st.spinner("Scoring the rows"):
        scores = moons.study.influence(estimator.name, targets=[target]).values[0]
    for title, sign in (("helpful", -1), ("harmful", 1)):
        left = [int(position) for position in np.argsort(sign * scores) if position not in removed]
        line.button(f"Remove 3 most {title}", on_click=lambda left=left: moons.remove(removed, left[:3]))
    line.button("Put all back", type="tertiary", disabled=not removed, on_click=removed.clear)
    grids, chances = zip(*(moons.without(gone) for gone in ([], removed)), strict=True)
    before, after = (f"**{one[target] if moons.test[1][target] else 1 - one[target]:.0%}**" for one in chances)
    with lead:
        text.finding(
            f"The model gives the large test point's true class a chance of {before}"
            + f", and {after} without the {text.count(len(removed), 'removed row')}" * bool(removed)
            + ". Blue rows help it, and orange ones hurt it."
        )

    def clicked(points: list[Any]) -> None:
        carried = [
            list(one.values()) if isinstance(one, Mapping) else one
            for one in (point.get("customdata") for point in points)
            if one
        ]
        if len(carried) == 1 and carried[0][0]:
            targets.append(carried[0][1])
        else:
            moons.remove(removed, [position for is_test, position in carried if not is_test])

    _clickable(
        charts.boundary(moons, scores, target, removed, grids),
        "A classifier's boundary and its training points",
        clicked,
    )
    st.caption(
        "Circles and squares are the two classes. Click a hollow test point to explain it. Click or drag over "
        f"training points to remove them. **{estimator.title}:** {estimator.idea}"
    )


def weight() -> None:
    lead, moons, weights = st.container(), lessons.moons(False), np.linspace(0, 3, 31)
    scores = moons.study.influence("influence-function", targets=[moons.hardest]).values[0]
    with st.container(horizontal=True, gap="large"):
        row = st.selectbox(
            "Training row",
            np.argsort(-np.abs(scores))[:10].tolist(),
            format_func=lambda row: f"Row {row}, which {'helps' if scores[row] > 0 else 'hurts'}",
            width=260,
        )
        chosen = round(10 * st.slider("Its weight", 0.0, 3.0, 0.0, 0.1, width=420))
    losses = moons.loss_by_weight(row, moons.hardest, weights)
    with lead:
        text.finding(
            f"At a weight of **{weights[chosen]:.1f}**, the loss really changes by "
            f"**{losses[chosen] - losses[10]:+.3f}**, and the tangent says "
            f"**{scores[row] * (1 - weights[chosen]):+.3f}**."
        )
    selection.plain(charts.tangent(weights, losses, scores[row], chosen), "The loss as one row's weight changes")
    st.caption(
        "The influence function is the slope of this curve at a weight of 1. It is exact for a nudge, and removing "
        "a row is more than a nudge. The Newton step allows for the bend, and leave-one-out goes all the way."
    )


def overlooked() -> None:
    with st.spinner("Scoring the rows"):
        found = lessons.overlooked()
    views = {
        "Real retraining": found.real,
        "Gradients (TracIn)": found.plain,
        "Normalised gradients (GAS)": found.normalised,
    }
    real, plain, normalised = (f"**{int((scores > scores[-1]).sum()) + 1}**" for scores in views.values())
    text.finding(
        f"Of {len(found.y)} rows, the lone square beside the target ranks {real} by real retraining, {plain} by its "
        f"gradient, and {normalised} once the gradients are normalised."
    )
    for column, (title, scores) in zip(st.columns(3, border=True), views.items(), strict=True):
        with column:
            st.subheader(title, anchor=False)
            selection.plain(charts.overlooked(found, scores), title)
    st.caption(
        "The model fits the lone row almost perfectly, and only because it is there, so its gradient is tiny. The "
        "noisy rows can never be fitted, so theirs stay large and top every gradient ranking. Comparing directions "
        "alone removes that bias. On the Explain page, this is the option normalise."
    )


def family() -> None:
    text.finding(f"The {len(service.ESTIMATORS)} methods fall into three families, by what they look at.")
    kin = {name: [one for one in service.ESTIMATORS.values() if one.family == name] for name in _FAMILIES}
    edges = [f'"Influence" -> "{name.capitalize()}"' for name in kin]
    leaves = {name: "\\n".join(one.title for one in members) for name, members in kin.items()}
    edges += [f'"{name.capitalize()}" -> "{titles}"' for name, titles in leaves.items()]
    look = f'node [shape=box, style="rounded,filled", color="{style.ACCENT}", fontcolor=white, fontname=Helvetica]'
    look += f'; edge [color="{style.NEUTRAL}", arrowhead=none]; bgcolor=transparent; nodesep=0.6; ranksep=0.25'
    st.graphviz_chart(f"digraph {{ {look}; {'; '.join(edges)} }}", width=640)
    for name, members in kin.items():
        st.subheader(name.capitalize(), anchor=False)
        st.caption(_FAMILIES[name])
        for one in members:
            with st.expander(f"**{one.title}.** {one.idea}"):
                estimator_form.describe(one)
