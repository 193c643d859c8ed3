"""The labels, and what the model makes of them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from datablame_app.charts import points, style

_HEIGHT = 260
_MAX_CLASSES = 20


def labels(predictions: pd.DataFrame, task: str) -> go.Figure:
    if task == "regression":
        counts, edges = np.histogram(predictions["label"], 40)
        bars = go.Bar(
            x=(edges[:-1] + edges[1:]) / 2,
            y=counts,
            marker_color=style.ACCENT,
            hovertemplate="%{y:,} rows<extra></extra>",
        )
        return style.figure("label", "rows", _HEIGHT, bargap=0.08).add_trace(bars)
    counts = predictions["label"].value_counts().head(_MAX_CLASSES)[::-1]
    bars = go.Bar(
        x=counts.to_numpy(), orientation="h", marker_color=style.ACCENT, texttemplate="%{x:,}", hoverinfo="skip"
    )
    figure = style.figure("rows", None, _HEIGHT, bargap=0.4).add_trace(bars)
    return figure.update_yaxes(
        tickvals=np.arange(len(counts)), ticktext=[style.plain(name, 24) for name in counts.index], showgrid=False
    )


def predictions(table: pd.DataFrame, task: str) -> go.Figure:
    if task == "regression":
        x, y = table["predicted"].to_numpy(), table["label"].to_numpy()
        drawn, ends = points.thinned(x, y), [y.min(), y.max()]
        figure = style.figure("predicted", "label", _HEIGHT)
        figure.add_trace(
            go.Scatter(x=ends, y=ends, mode="lines", line={"color": style.NEUTRAL, "width": 1}, hoverinfo="skip")
        )
        hover = [f"row {style.plain(one)}" for one in table.index[drawn]]
        return figure.add_trace(
            go.Scatter(
                x=x[drawn],
                y=y[drawn],
                mode="markers",
                marker={"color": style.ACCENT, "opacity": 0.6},
                hovertext=hover,
                hoverinfo="text+x+y",
            )
        )
    classes = pd.concat([table["label"], table["predicted"]]).value_counts().index[:_MAX_CLASSES]
    counts = (
        pd.crosstab(table["label"].to_numpy(), table["predicted"].to_numpy())
        .reindex(index=classes, columns=classes, fill_value=0)
        .to_numpy()
    )
    cells = go.Heatmap(
        z=counts / np.maximum(counts.sum(axis=1, keepdims=True), 1),
        text=counts,
        texttemplate="%{text:,}",
        **style.SHADED_CELLS,
        hovertemplate="%{z:.0%} of this label<extra></extra>",
    )
    ticks = {
        "tickvals": np.arange(len(classes)),
        "ticktext": [style.plain(name, 18) for name in classes],
        "showgrid": False,
    }
    return (
        style.figure("predicted", "label", _HEIGHT)
        .add_trace(cells)
        .update_xaxes(**ticks)
        .update_yaxes(**ticks, autorange="reversed")
    )


def loss_curve(losses: Sequence[float], height: int = _HEIGHT) -> go.Figure:
    line = go.Scatter(y=list(losses), mode="lines", line_color=style.ACCENT, hovertemplate="%{y:.3g}<extra></extra>")
    return (
        style.figure("training, from start to end", "training loss", height)
        .add_trace(line)
        .update_xaxes(showticklabels=False)
    )
