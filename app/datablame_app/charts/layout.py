"""The map of the training rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from datablame_app.charts import points, style
from datablame_app.charts.points import Array, Chart, RowLookup

_DRAWN = 4000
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


def by_class(xy: Array, labels: pd.Series, rows: RowLookup, selected: Sequence[int]) -> Chart:
    """The commonest classes have a colour each."""
    figure, drawn, names = _figure(), _sample(len(xy)), labels.value_counts().index[: len(_CLASS_COLOURS)].sort_values()
    codes = names.get_indexer(labels.iloc[drawn])
    for code in np.unique(codes):
        name, colour = ("others", style.NEUTRAL) if code < 0 else (style.plain(names[code], 24), _CLASS_COLOURS[code])
        figure.add_trace(
            _trace(xy, drawn[codes == code], rows, name=name, marker={"color": colour, "size": 6, "opacity": 0.8})
        )
    return _with_selection(figure.update_layout(showlegend=True, legend={"itemsizing": "constant"}), xy, rows, selected)


def by_value(xy: Array, values: Array, title: str, signed: bool, rows: RowLookup, selected: Sequence[int]) -> Chart:
    """The strongest rows are always drawn, on top and larger."""
    values = np.nan_to_num(values)
    size = np.abs(values) if signed else values - values.min()
    drawn = np.union1d(_sample(len(xy)), np.argsort(-size)[:200])
    drawn, top = drawn[np.argsort(size[drawn])], float(np.quantile(size, 0.995)) or 1.0
    faint = "rgba(139, 144, 163, 0.3)"
    marker = {
        "color": values[drawn],
        "colorscale": [style.HARMFUL, faint, style.HELPFUL]
        if signed
        else [faint, style.ACCENT if title == "label" else style.HARMFUL],
        "cmin": -top if signed else values.min(),
        "cmax": top if signed else values.min() + top,
        "size": 5 + 5 * np.minimum(size[drawn] / top, 1) * (title != "label"),
        "line": {"width": 0},
        "colorbar": {"title": title, "thickness": 10, "len": 0.6, "exponentformat": "power", "outlinewidth": 0},
    }
    return _with_selection(_figure().add_trace(_trace(xy, drawn, rows, marker=marker)), xy, rows, selected)


def _figure() -> go.Figure:
    return (
        style.figure(None, None, 500, dragmode="select", selectdirection="d")
        .update_xaxes(visible=False)
        .update_yaxes(visible=False)
    )


def _sample(count: int) -> Array:
    return np.sort(np.random.default_rng(0).permutation(count)[:_DRAWN])


def _trace(xy: Array, positions: Array, rows: RowLookup, **look: object) -> go.Scatter | go.Scattergl:
    return (go.Scattergl if len(xy) > 2500 else go.Scatter)(
        **points.traced(xy[:, 0], xy[:, 1], positions, rows), **look
    )


def _with_selection(figure: go.Figure, xy: Array, rows: RowLookup, selected: Sequence[int]) -> Chart:
    if len(selected):
        ring = {"symbol": "circle-open", "size": 11, "color": style.NEUTRAL}
        figure.add_trace(
            _trace(xy, np.asarray(selected)[_sample(len(selected))[:1000]], rows, marker=ring, showlegend=False)
        )
    return Chart(figure, xy[:, 0], xy[:, 1])
