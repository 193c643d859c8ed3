"""One outlier carries least squares off, and the least median of squares holds until half the points are bad."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st
from sklearn.linear_model import LinearRegression

from datablame import Study
from datablame.plots import lessons as plots
from datablame.plots.style import Array
from datablame_app import view_state
from datablame_app.components.shared import charts, text, url_choice

POINTS = 40
TRUE_SLOPE = 0.5
MAX_PERCENT = 60.0


def line_with_outliers(count: int, centre: tuple[float, float]) -> pd.DataFrame:
    """Points around y = 1 + x / 2, of which the first `count` are moved to around the centre."""
    random = np.random.default_rng(0)
    x = random.uniform(0, 8, POINTS)
    y = 1 + TRUE_SLOPE * x + random.normal(0, 0.3, POINTS)
    scatter = random.normal(0, 0.5, (2, POINTS))
    moved = np.array(centre)[:, None] + scatter - scatter[:, :1]
    x[:count], y[:count] = moved[:, :count]
    return pd.DataFrame({"x": x, "y": y, "is_outlier": np.arange(POINTS) < count})


def fit_lines(points: pd.DataFrame) -> list[tuple[float, float]]:
    """Slope and intercept by least squares, and by least median of squares."""
    x, y = points["x"].to_numpy(), points["y"].to_numpy()
    slope, intercept = np.polyfit(x, y, 1)
    return [(slope, intercept), least_median_line(x, y)]


@lru_cache
def slopes_by_share(centre: tuple[float, float]) -> pd.DataFrame:
    """The slopes of both fits, by the share of outliers."""
    slopes = {}
    for count in range(int(MAX_PERCENT / 100 * POINTS) + 1):
        slopes[count / POINTS] = [slope for slope, _ in fit_lines(line_with_outliers(count, centre))]
    return pd.DataFrame.from_dict(slopes, orient="index", columns=["squares", "median"])


def first_cooks_distance(points: pd.DataFrame) -> float:
    x, y = points[["x"]].to_numpy(), points["y"].to_numpy()
    return float(Study(LinearRegression().fit(x, y), (x, y)).cooks_distance()["cooks_distance"].iloc[0])


def show() -> None:
    top = st.container()
    centre = url_choice.read("lesson.centre", _point, (13.0, -5.0))
    percent = url_choice.slider(
        "Share of outliers", 0.0, MAX_PERCENT, name="lesson.outliers", default=2.5, step=2.5, format="%.1f%%", width=420
    )
    count = round(percent * POINTS / 100)
    points = line_with_outliers(count, centre)
    squares, median = fit_lines(points)
    with top:
        text.headline(
            f"The true slope is {TRUE_SLOPE}. With **{text.count(count, 'outlier')}** among {POINTS} points, "
            f"least squares finds **{squares[0]:.2f}**, and least median of squares **{median[0]:.2f}**."
        )

    def move_outliers(selection: Any) -> None:
        for point in selection["points"][:1]:
            view_state.update({"lesson.centre": f"{point['x']:g},{point['y']:g}"})

    left, right = st.columns(2, gap="medium")
    with left:
        figure = plots.fitted_lines(points, [squares, median])
        charts.clickable(figure, "Two lines through points with outliers", move_outliers)
        hint = "Click anywhere to move the outliers there."
        if count == 1:
            hint += f" This one has a Cook's distance of {first_cooks_distance(points):.3g}."
        st.caption(hint)
    with right:
        figure = plots.breakdown(slopes_by_share(centre), true_slope=TRUE_SLOPE, current_share=count / POINTS)
        charts.pickable(
            figure,
            "The slopes as outliers are added",
            lambda count: view_state.update({"lesson.outliers": str(100 * count / POINTS)}),
        )
        st.caption(
            "The breakdown point is the share of rows that can carry a fit off without bound. For least squares, "
            "one row is enough. The median ignores the worse half of the residuals, so it holds until half are bad."
        )


def _point(spelling: str) -> tuple[float, float]:
    x, y = np.clip(np.nan_to_num([float(part) for part in spelling.split(",")]), -100, 100).tolist()
    return x, y


# A line by least median of squares (Rousseeuw, "Least Median of Squares Regression", 1984).
# It minimises the (⌊n/2⌋ + 1)-th smallest squared residual. The best line has the slope of some two points, and runs
# through the middle of the narrowest band of that slope that holds so many, so trying every pair is exact.


def least_median_line(x: Array, y: Array) -> tuple[float, float]:
    """Slope and intercept. It takes n³ numbers, which suits a lesson."""
    first, second = np.nonzero(x[:, None] < x)
    slopes = (y[second] - y[first]) / (x[second] - x[first])
    half = len(x) // 2
    offsets = np.sort(y - slopes[:, None] * x, axis=1)
    widths = offsets[:, half:] - offsets[:, : len(x) - half]
    best, start = np.unravel_index(widths.argmin(), widths.shape)
    return float(slopes[best]), float(offsets[best, start] + widths[best, start] / 2)
