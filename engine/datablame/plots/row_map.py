"""The map of the training rows. `xy` has shape (rows, 2)."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from datablame.plots import style
from datablame.plots.row_scatter import ChartRows, RowChart, markers
from datablame.plots.style import Array, Figure

_SAMPLED_ROWS = 4000
_STRONGEST_ROWS = 200
_RINGED_ROWS = 1000
"""More would mostly cover each other, and each point's tooltip travels to the browser."""
_WEBGL_FROM = 2000
"""WebGL is slow to start, and then draws any number of points at once."""
_FAINT = "rgba(139, 144, 163, 0.3)"
_COLOUR_SCALES = {
    "score": [style.HARMFUL, _FAINT, style.HELPFUL],
    "chance": [_FAINT, style.HARMFUL],
    "loss": [_FAINT, style.ACCENT],
    "label": [_FAINT, style.ACCENT],
}
_CLASS_COLOURS = (
    "#7466e3",
    "#1fa187",
    "#e0a800",
    "#cc6699",
    "#56b4e9",
    "#a6611a",
    "#8fbc3f",
    "#d1495b",
    "#31688e",
    "#b39ddb",
)


def by_class(xy: Array, labels: pd.Series, rows: ChartRows) -> RowChart:
    """The commonest classes have a colour each."""
    figure = _empty_map().update_layout(showlegend=True, legend={"itemsizing": "constant"})
    drawn = _sample(len(xy))
    classes = labels.value_counts().index[: len(_CLASS_COLOURS)].sort_values()
    series = classes.get_indexer(labels)
    codes = series[drawn]
    for code in np.unique(codes):
        name = "others" if code < 0 else style.escaped(classes[code], 24)
        marker = {"color": style.NEUTRAL if code < 0 else _CLASS_COLOURS[code], "size": 6, "opacity": 0.8}
        figure.add_trace(_trace(xy, drawn[codes == code], rows, name=name, marker=marker))
    return replace(_with_selection(figure, xy, rows), series=series)


def by_value(
    xy: Array, values: Array, *, meaning: Literal["score", "chance", "loss", "label"], rows: ChartRows
) -> RowChart:
    """The strongest rows are always drawn, on top. Scores and chances also set the size of a point."""
    values = np.nan_to_num(values)
    strength = np.abs(values) if meaning == "score" else values - values.min()
    drawn = np.union1d(_sample(len(xy)), np.argsort(-strength)[:_STRONGEST_ROWS])
    drawn = drawn[np.argsort(strength[drawn])]
    full_strength = float(np.quantile(strength, 0.995)) or 1.0
    if meaning == "score":
        low, high = -full_strength, full_strength
    else:
        low, high = values.min(), values.min() + full_strength
    marker = {
        "color": values[drawn],
        "colorscale": _COLOUR_SCALES[meaning],
        "cmin": low,
        "cmax": high,
        "size": 5 if meaning == "label" else 5 + 5 * np.minimum(strength[drawn] / full_strength, 1),
        "line": {"width": 0},
        "colorbar": {"title": meaning, "thickness": 10, "len": 0.6, "outlinewidth": 0, **style.TICKS},
    }
    return _with_selection(_empty_map().add_trace(_trace(xy, drawn, rows, marker=marker)), xy, rows)


def _empty_map() -> Figure:
    return style.without_axes(style.empty_figure(height=450, dragmode="select", selectdirection="d"))


def _sample(count: int) -> Array:
    return np.sort(np.random.default_rng(0).permutation(count)[:_SAMPLED_ROWS])


def _trace(xy: Array, positions: Array, rows: ChartRows, **look: Any) -> go.Scatter | go.Scattergl:
    trace_type = go.Scattergl if len(xy) > _WEBGL_FROM else go.Scatter
    return trace_type(**markers(xy[positions, 0], xy[positions, 1], positions=positions, cells=rows.cells), **look)


def _with_selection(figure: Figure, xy: Array, rows: ChartRows) -> RowChart:
    if len(rows.selected):
        ringed = np.asarray(rows.selected)[_sample(len(rows.selected))[:_RINGED_ROWS]]
        ring = {"symbol": "circle-open", "size": 11, "color": style.NEUTRAL}
        figure.add_trace(_trace(xy, ringed, rows, marker=ring, showlegend=False))
    return RowChart(figure, xy[:, 0], xy[:, 1])
