"""The pictures of the Learn page."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from datablame._service import lessons
from datablame_app.charts import style
from datablame_app.charts.points import Array

_LEGEND = {"showlegend": True, "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"}}
_FITS = (("least squares", style.HARMFUL), ("least median of squares", style.HELPFUL))
_SHAPES = np.array(["circle", "square"])
_STEADY: dict[str, Any] = {"unselected": {"marker": {"opacity": 1}}}


def lines(found: lessons.Outliers, count: int) -> go.Figure:
    figure, ends = style.figure("x", "y", 400, dragmode=False, **_LEGEND), np.array([-1, 15])
    # Plotly only reports clicks on points, so unseen ones cover the plot.
    x, y = np.meshgrid(np.arange(0, 14.1, 0.5), np.arange(-6, 12.1, 1))
    figure.add_scatter(
        x=x.ravel(),
        y=y.ravel(),
        mode="markers",
        marker={"color": "rgba(0,0,0,0)", "size": 20},
        hoverinfo="none",
        showlegend=False,
    )
    is_outlier = np.arange(len(found.x)) < count
    figure.add_scatter(
        x=found.x,
        y=found.y,
        mode="markers",
        marker={"color": np.where(is_outlier, style.ACCENT, style.NEUTRAL), "size": 7 + 5 * is_outlier},
        hoverinfo="skip",
        showlegend=False,
        **_STEADY,
    )
    for (name, colour), (slope, intercept) in zip(_FITS, (found.squares, found.median), strict=True):
        figure.add_scatter(
            x=ends, y=intercept + slope * ends, mode="lines", name=name, line_color=colour, hoverinfo="skip"
        )
    return figure.update_xaxes(range=ends).update_yaxes(range=[-7, 13])


def breakdown(slopes: Array, count: int) -> go.Figure:
    figure = style.figure("share of outliers", "fitted slope", 400, **_LEGEND).update_xaxes(tickformat=".0%")
    for (name, colour), column in zip(_FITS, slopes.T, strict=True):
        figure.add_scatter(
            x=np.arange(len(slopes)) / lessons.LINE_POINTS, y=column, name=name, mode="lines+markers", line_color=colour
        )
    figure.add_hline(
        0.5,
        line={"color": style.NEUTRAL, "dash": "dot", "width": 1},
        annotation_text="true slope",
        annotation_position="top right",
    )
    return figure.add_vline(count / lessons.LINE_POINTS, line={"color": style.ACCENT, "width": 1})


def _scored(x: Array, y: Array, scores: Array) -> dict[str, Any]:
    scores = np.nan_to_num(scores)
    top = float(np.abs(scores).max()) or 1.0
    marker = {
        "color": np.sign(scores) * np.sqrt(np.abs(scores) / top),
        "colorscale": [style.HARMFUL, "#b9bcc8", style.HELPFUL],
        "cmin": -1,
        "cmax": 1,
        "symbol": _SHAPES[y],
        "size": 8 + 12 * np.sqrt(np.abs(scores) / top),
        "opacity": 1,
    }
    return {
        "x": x[:, 0],
        "y": x[:, 1],
        "mode": "markers",
        "marker": marker,
        "hovertext": [f"score {one:.3g}" for one in scores],
        "hoverinfo": "text",
        "showlegend": False,
        **_STEADY,
    }


def boundary(
    moons: lessons.Moons, scores: Array, target: int, removed: Sequence[int], chances: Sequence[Array]
) -> go.Figure:
    """A point carries whether it is a test point, and its place."""
    figure = style.figure(None, None, 480, dragmode="select", selectdirection="d", **_LEGEND)
    looks = [
        ("boundary with all rows", {"color": style.NEUTRAL, "dash": "dash", "width": 2}),
        ("boundary now", {"color": style.ACCENT, "width": 3}),
    ]
    for grid, (name, line) in zip(chances, looks, strict=True):
        figure.add_contour(
            x=moons.axes[0],
            y=moons.axes[1],
            z=grid,
            contours={"start": 0.5, "end": 0.5, "coloring": "none"},
            line=line,
            name=name,
            hoverinfo="skip",
            showlegend=True,
        )
    drawn = _scored(*moons.train, scores)
    drawn["marker"]["symbol"] = np.where(np.isin(np.arange(len(scores)), removed), "x", drawn["marker"]["symbol"])
    figure.add_scatter(**drawn, customdata=[[0, position] for position in range(len(scores))])
    x, y = moons.test
    is_target = np.arange(len(y)) == target
    marker = {
        "symbol": np.char.add(_SHAPES[y], "-open-dot"),
        "size": 13 + 13 * is_target,
        "color": style.ACCENT,
        "line": {"width": 2 + 2 * is_target},
        "opacity": 1,
    }
    figure.add_scatter(
        x=x[:, 0],
        y=x[:, 1],
        mode="markers",
        name="test points",
        marker=marker,
        customdata=[[1, position] for position in range(len(y))],
        hovertemplate="Click to explain<extra></extra>",
        **_STEADY,
    )
    return figure.update_xaxes(visible=False).update_yaxes(visible=False)


def tangent(weights: Array, losses: Array, score: float, chosen: int) -> go.Figure:
    figure, line = (
        style.figure("the row's weight: 0 removes it", "loss on the test point", 380, **_LEGEND),
        np.interp(1, weights, losses) - score * (weights - 1),
    )
    figure.add_scatter(
        x=weights, y=losses, mode="lines", name="real, by retraining", line={"color": style.ACCENT, "width": 3}
    )
    figure.add_scatter(
        x=weights,
        y=line,
        mode="lines",
        name="the influence function's tangent",
        line={"color": style.HARMFUL, "dash": "dash"},
    )
    return figure.add_scatter(
        x=[weights[chosen]] * 2,
        y=[losses[chosen], line[chosen]],
        mode="lines+markers",
        line_color=style.NEUTRAL,
        marker_size=10,
        showlegend=False,
    )


def overlooked(found: lessons.Overlooked, scores: Array) -> go.Figure:
    figure = style.figure(None, None, 280).add_scatter(**_scored(found.x, found.y, scores))
    figure.add_annotation(
        x=found.target[0], y=found.target[1], text="target", ax=-30, ay=-45, arrowcolor=style.NEUTRAL, arrowhead=2
    )
    return figure.update_xaxes(visible=False).update_yaxes(visible=False)
