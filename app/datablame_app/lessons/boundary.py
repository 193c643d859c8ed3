"""Removing the rows that an estimator points at, and watching the decision boundary move."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import streamlit as st

from datablame._service import ESTIMATORS
from datablame.plots import lessons as plots
from datablame.plots.row_scatter import custom_data
from datablame_app import view_state
from datablame_app.components.shared import charts, text, url_choice
from datablame_app.lessons.moons import TRAIN_ROWS, Moons, point_table, probability_grid, shared_moons


def show() -> None:
    top = st.container()
    toolbar = st.container(horizontal=True, vertical_alignment="bottom")
    titles = {name: estimator.title for name, estimator in ESTIMATORS.items() if estimator.pairwise}
    del titles["gradient-index"]  # It needs a PyTorch network.
    with toolbar:
        method = url_choice.one_of("Estimator", titles, name="boundary.method", format_func=titles.get, width=260)
    needs_trees = method in ("boostin", "leaf-kernel")
    moons = shared_moons(trees=needs_trees)
    targets = range(len(moons.test[1]))
    target = url_choice.read("boundary.target", lambda linked: targets.index(int(linked)), moons.hardest_target)
    removed: list[int] = url_choice.read(
        "boundary.removed", lambda linked: _removable(moons, map(int, linked.split("-"))), []
    )
    with st.spinner("Scoring the rows"):
        scores = moons.study.influence(method, targets=[target]).values[0]

    def set_removed(positions: Iterable[int]) -> None:
        view_state.update({"boundary.removed": "-".join(map(str, _removable(moons, positions))) or None})

    def explain_or_remove(selection: Any) -> None:
        points = [values for values in map(custom_data, selection["points"]) if values]
        test_positions = [position for is_test, position in points if is_test]
        if len(points) == 1 and test_positions:
            view_state.update({"boundary.target": str(test_positions[0])})
        else:
            set_removed(removed + [position for is_test, position in points if not is_test])

    for side, order in (("helpful", np.argsort(-scores)), ("harmful", np.argsort(scores))):
        remaining = [position for position in order.tolist() if position not in removed]
        toolbar.button(f"Remove 3 most {side}", on_click=set_removed, args=(removed + remaining[:3],))
    toolbar.button("Put all back", type="tertiary", disabled=not removed, on_click=set_removed, args=([],))

    refitted = moons.refit_without(removed)
    before = moons.true_class_probability(moons.model, target)
    headline = f"The model gives the large test point's true class a chance of **{before:.0%}**"
    if removed:
        after = moons.true_class_probability(refitted, target)
        headline += f", and **{after:.0%}** without the {text.count(len(removed), 'removed row')}"
    with top:
        text.headline(f"{headline}. Blue rows help it, and orange ones hurt it.")

    if needs_trees:
        text.notices([f"{titles[method]} needs trees, so boosted trees take the logistic model's place here."])

    figure = plots.decision_boundary(
        point_table(*moons.train, score=scores, is_removed=np.isin(np.arange(TRAIN_ROWS), removed)),
        point_table(*moons.test, is_target=np.arange(len(moons.test[1])) == target),
        before=probability_grid(moons.model),
        after=probability_grid(refitted),
    )
    charts.clickable(figure, "A classifier's boundary and its training points", explain_or_remove)
    st.caption(
        "Circles and squares are the two classes. Click a hollow test point to explain it. Click or drag over "
        f"training points to remove them. **{ESTIMATORS[method].title}:** {ESTIMATORS[method].idea}"
    )


def _removable(moons: Moons, positions: Iterable[int]) -> list[int]:
    """The training rows among these, for as long as enough of each class stay."""
    removed: list[int] = []
    for position in dict.fromkeys(positions):
        if position in range(TRAIN_ROWS) and moons.can_remove([*removed, position]):
            removed.append(position)
    return removed
