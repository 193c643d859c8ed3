"""Removing the rows that an estimator points at, and watching the decision boundary move."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import streamlit as st

from datablame._service import ESTIMATORS
from datablame.plots import lessons as plots
from datablame.plots.row_scatter import custom_data
from datablame_app import view_state
from datablame_app.components import charts, text
from datablame_app.lessons.moons import TRAIN_ROWS, point_table, probability_grid, shared_moons


@dataclass
class _Clicks:
    target: int | None = None
    removed: list[int] = field(default_factory=list)


def show() -> None:
    top = st.container()
    toolbar = st.container(horizontal=True, vertical_alignment="bottom")
    clicks = view_state.cached("boundary lesson", None, _Clicks)
    methods = [name for name, estimator in ESTIMATORS.items() if estimator.pairwise]
    method = toolbar.selectbox("Estimator", methods, format_func=lambda name: ESTIMATORS[name].title, width=260)
    moons = shared_moons(trees=method == "boostin")
    target = moons.hardest_target if clicks.target is None else clicks.target
    with st.spinner("Scoring the rows"):
        scores = moons.study.influence(method, targets=[target]).values[0]

    def remove(positions: Iterable[int]) -> None:
        for position in positions:
            if position not in clicks.removed and moons.can_remove([*clicks.removed, position]):
                clicks.removed.append(position)

    def explain_or_remove(selection: Any) -> None:
        points = [values for values in map(custom_data, selection["points"]) if values]
        test_positions = [position for is_test, position in points if is_test]
        if len(points) == 1 and test_positions:
            clicks.target = test_positions[0]
        else:
            remove(position for is_test, position in points if not is_test)

    for side, order in (("helpful", np.argsort(-scores)), ("harmful", np.argsort(scores))):
        remaining = [position for position in order.tolist() if position not in clicks.removed]
        toolbar.button(f"Remove 3 most {side}", on_click=remove, args=(remaining[:3],))
    toolbar.button("Put all back", type="tertiary", disabled=not clicks.removed, on_click=clicks.removed.clear)

    refitted = moons.refit_without(clicks.removed)
    before = moons.true_class_probability(moons.model, target)
    headline = f"The model gives the large test point's true class a chance of **{before:.0%}**"
    if clicks.removed:
        after = moons.true_class_probability(refitted, target)
        headline += f", and **{after:.0%}** without the {text.count(len(clicks.removed), 'removed row')}"
    with top:
        text.headline(f"{headline}. Blue rows help it, and orange ones hurt it.")

    figure = plots.decision_boundary(
        point_table(*moons.train, score=scores, is_removed=np.isin(np.arange(TRAIN_ROWS), clicks.removed)),
        point_table(*moons.test, is_target=np.arange(len(moons.test[1])) == target),
        before=probability_grid(moons.model),
        after=probability_grid(refitted),
    )
    charts.clickable(figure, "A classifier's boundary and its training points", explain_or_remove)
    st.caption(
        "Circles and squares are the two classes. Click a hollow test point to explain it. Click or drag over "
        f"training points to remove them. **{ESTIMATORS[method].title}:** {ESTIMATORS[method].idea}"
    )
