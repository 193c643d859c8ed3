"""Pictures of small problems in the plane. A table of points has the columns `x` and `y`, and `label` if classed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from datablame.plots import style
from datablame.plots.style import Array, Figure

_FITS = (("least squares", style.HARMFUL), ("least median of squares", style.HELPFUL))
_SHAPES = np.array(["circle", "square"])
_NEVER_DIMMED: dict[str, Any] = {"unselected": {"marker": {"opacity": 1}}}


def fitted_lines(points: pd.DataFrame, lines: Sequence[tuple[float, float]]) -> Figure:
    """`points` has `is_outlier`. `lines` are slope and intercept, by least squares and by least median."""
    figure = style.empty_figure("x", "y", height=400, dragmode=False, **style.LEGEND_ABOVE)
    # Plotly only reports clicks on points, so unseen ones cover the plot.
    x, y = np.meshgrid(np.arange(0, 14.1, 0.5), np.arange(-6, 12.1, 1))
    unseen = {"color": "rgba(0,0,0,0)", "size": 20}
    figure.add_scatter(x=x.ravel(), y=y.ravel(), mode="markers", marker=unseen, hoverinfo="none", showlegend=False)
    is_outlier = points["is_outlier"]
    marker = {"color": np.where(is_outlier, style.ACCENT, style.NEUTRAL), "size": np.where(is_outlier, 12, 7)}
    figure.add_scatter(
        x=points["x"], y=points["y"], mode="markers", marker=marker, hoverinfo="skip", showlegend=False, **_NEVER_DIMMED
    )
    ends = np.array([-1, 15])
    for (name, colour), (slope, intercept) in zip(_FITS, lines, strict=True):
        heights = intercept + slope * ends
        figure.add_scatter(x=ends, y=heights, mode="lines", name=name, line_color=colour, hoverinfo="skip")
    return figure.update_xaxes(range=ends).update_yaxes(range=[-7, 13])


def breakdown(slopes: pd.DataFrame, *, true_slope: float, current_share: float) -> Figure:
    """`slopes` has a row for each share of outliers, and a column for each of the two fits. A click gives its line."""
    figure = style.empty_figure("share of outliers", "fitted slope", height=400, **style.LEGEND_ABOVE)
    for (name, colour), column in zip(_FITS, slopes, strict=True):
        figure.add_scatter(x=slopes.index, y=slopes[column], name=name, mode="lines+markers", line_color=colour)
    figure.update_traces(customdata=_positions(slopes))
    dotted = style.GUIDE_LINE | {"dash": "dot"}
    figure.add_hline(true_slope, line=dotted, annotation_text="true slope", annotation_position="top right")
    return figure.add_vline(current_share, line={"color": style.ACCENT, "width": 1}).update_xaxes(tickformat=".0%")


def decision_boundary(train: pd.DataFrame, test: pd.DataFrame, *, before: pd.DataFrame, after: pd.DataFrame) -> Figure:
    """`train` has `score` and `is_removed`, and `test` has `is_target`. The grids hold probabilities, by y and x.

    A point carries whether it is a test point, and its position.
    """
    figure = style.empty_figure(height=420, dragmode="select", selectdirection="d", **style.LEGEND_ABOVE)
    for grid, name, line in (
        (before, "boundary with all rows", {"color": style.NEUTRAL, "dash": "dash", "width": 2}),
        (after, "boundary now", {"color": style.ACCENT, "width": 3}),
    ):
        figure.add_contour(
            x=grid.columns,
            y=grid.index,
            z=grid.to_numpy(),
            contours={"start": 0.5, "end": 0.5, "coloring": "none"},
            line=line,
            name=name,
            hoverinfo="skip",
            showlegend=True,
        )
    symbols = np.where(train["is_removed"], "x", _SHAPES[train["label"]])
    figure.add_scatter(**_scored_markers(train, symbols), customdata=[[0, position] for position in range(len(train))])
    marker = {
        "symbol": np.char.add(_SHAPES[test["label"]], "-open-dot"),
        "size": np.where(test["is_target"], 26, 13),
        "color": style.ACCENT,
        "line": {"width": np.where(test["is_target"], 4, 2)},
        "opacity": 1,
    }
    figure.add_scatter(
        x=test["x"],
        y=test["y"],
        mode="markers",
        name="test points",
        marker=marker,
        customdata=[[1, position] for position in range(len(test))],
        hovertemplate="Click to explain<extra></extra>",
        **_NEVER_DIMMED,
    )
    return style.without_axes(figure)


def tangent(table: pd.DataFrame, marked: int) -> Figure:
    """`table` has the `real` loss and the `tangent`, by a row's weight. Their gap is shown at one position."""
    figure = style.empty_figure("the row's weight: 0 removes it", "loss on the test point", height=380)
    for column, name, line in (
        ("real", "real, by retraining", {"color": style.ACCENT, "width": 3}),
        ("tangent", "the influence function's tangent", {"color": style.HARMFUL, "dash": "dash"}),
    ):
        figure.add_scatter(x=table.index, y=table[column], mode="lines+markers", marker_size=5, name=name, line=line)
    figure.update_traces(customdata=_positions(table))
    figure.add_scatter(
        x=table.index[[marked, marked]],
        y=table[["real", "tangent"]].iloc[marked],
        mode="lines+markers",
        line_color=style.NEUTRAL,
        marker_size=10,
        hoverinfo="skip",
        showlegend=False,
    )
    return figure.update_layout(**style.LEGEND_ABOVE)


def scored_points(points: pd.DataFrame, target: tuple[float, float], ringed: int) -> Figure:
    """`points` has `score`, for the target at this x and y. A click gives a position, such as `ringed` is."""
    figure = style.empty_figure(height=280)
    figure.add_scatter(**_scored_markers(points, _SHAPES[points["label"]]), customdata=_positions(points))
    ring = {"symbol": "circle-open", "size": 32, "color": style.ACCENT, "line_width": 2}
    figure.add_scatter(**points.iloc[[ringed]][["x", "y"]].to_dict("list"), marker=ring, hoverinfo="skip")
    figure.add_annotation(
        x=target[0], y=target[1], text="target", ax=-30, ay=-45, arrowcolor=style.NEUTRAL, arrowhead=2
    )
    return style.without_axes(figure)


def _positions(table: pd.DataFrame) -> list[list[int]]:
    return [[position] for position in range(len(table))]


def _scored_markers(points: pd.DataFrame, symbols: Array) -> dict[str, Any]:
    scores = np.nan_to_num(points["score"].to_numpy())
    strength = np.sqrt(np.abs(scores) / (np.abs(scores).max() or 1.0))
    marker = {
        "color": np.sign(scores) * strength,
        "colorscale": [style.HARMFUL, "#b9bcc8", style.HELPFUL],
        "cmin": -1,
        "cmax": 1,
        "symbol": symbols,
        "size": 8 + 12 * strength,
        "opacity": 1,
    }
    return {
        "x": points["x"],
        "y": points["y"],
        "mode": "markers",
        "marker": marker,
        "hovertext": [f"score {score:.3g}" for score in scores],
        "hoverinfo": "text",
        "showlegend": False,
        **_NEVER_DIMMED,
    }
