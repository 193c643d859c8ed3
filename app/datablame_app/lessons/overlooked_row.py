"""A lone row that the model fits perfectly, beside a noisy crowd whose gradients stay large."""

from functools import lru_cache

import numpy as np
import pandas as pd
import streamlit as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

from datablame import Study
from datablame.plots import lessons as plots
from datablame.plots.style import Array
from datablame_app import view_state
from datablame_app.components.shared import charts, text, url_choice
from datablame_app.lessons.moons import point_table

_LONE_POINT = (2.8, 0.0)
_TARGET = (2.6, 0.1)
_TITLES = {"real": "Real retraining", "plain": "Gradients (TracIn)", "normalised": "Normalised gradients (GAS)"}


@lru_cache
def scored_points() -> pd.DataFrame:
    """The training points, with the lone one last, and their `real`, `plain` and `normalised` scores."""
    import torch

    random = np.random.default_rng(0)
    points = np.r_[random.normal(0, 0.5, (60, 2)), [_LONE_POINT]]
    labels = np.r_[random.random(60) < 0.3, True].astype(int)
    train = _features(points), labels
    test = _features(np.array([_TARGET])), [1]
    model = LogisticRegression(C=10.0, tol=1e-10, max_iter=1000).fit(*train)
    weights = {"weight": torch.tensor(model.coef_), "bias": torch.tensor(model.intercept_)}
    as_network = Study(weights, train, test, checkpoints=[weights])
    return point_table(
        points,
        labels,
        real=Study(model, train, test).influence("loo").values[0],
        plain=as_network.influence("tracin", normalise=False).values[0],
        normalised=as_network.influence("tracin", normalise=True).values[0],
    )


def show() -> None:
    with st.spinner("Scoring the rows"):
        points = scored_points()
    lone = len(points) - 1
    row = url_choice.read("lesson.point", lambda spelling: range(len(points))[int(spelling)], lone)
    rank = points[list(_TITLES)].rank(ascending=False, method="min").iloc[row].astype(int)
    subject = "the lone square beside the target" if row == lone else "the ringed one"
    text.headline(
        f"Of {len(points)} rows, {subject} ranks **{rank['real']}** by real retraining, "
        f"**{rank['plain']}** by its gradient, and **{rank['normalised']}** once the gradients are normalised."
    )
    for column, (name, title) in zip(st.columns(3, border=True), _TITLES.items(), strict=True):
        with column:
            st.subheader(title, anchor=False)
            figure = plots.scored_points(points.assign(score=points[name]), _TARGET, row)
            charts.pickable(figure, title, lambda clicked: view_state.update({"lesson.point": str(clicked)}))
    st.caption(
        "The model fits the lone row almost perfectly, and only because it is there, so its gradient is tiny. The "
        "noisy rows can never be fitted, so theirs stay large and top every gradient ranking. Comparing directions "
        "alone removes that bias. On the Explain page, this is the option normalise. Click any point for its ranks."
    )


def _features(points: Array) -> Array:
    """Nearness to the crowd, and to the lone point."""
    return np.asarray(rbf_kernel(points, [(0, 0), _LONE_POINT], gamma=1.5) * [1, 3])
