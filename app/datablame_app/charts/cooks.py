"""The classical diagnostic plots, and the parameters that one row moves."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from datablame_app.charts import points, style
from datablame_app.charts.points import Array, Chart, RowLookup

_PARAMETERS = 12
_COLOURS = (style.NEUTRAL, style.ACCENT)


def index_plot(table: pd.DataFrame, rows: RowLookup, selected: Sequence[int]) -> Chart:
    figure = style.figure("position in the training data", "Cook's distance")
    figure.add_hline(table.attrs["threshold"], line={"color": style.ACCENT, "width": 1, "dash": "dash"})
    figure.add_annotation(
        text="4/n", x=1, xref="paper", xanchor="right", y=table.attrs["threshold"], yanchor="bottom", showarrow=False
    )
    return points.scatter(
        figure, np.arange(len(table)), table["cooks_distance"].to_numpy(), rows, selected, _above(table), _COLOURS
    )


def leverage_plot(table: pd.DataFrame, rows: RowLookup, selected: Sequence[int]) -> Chart:
    figure = style.figure("leverage", "studentised residual")
    return points.scatter(
        figure, table["leverage"].to_numpy(), table["residual"].to_numpy(), rows, selected, _above(table), _COLOURS
    )


def residual_plot(table: pd.DataFrame, rows: RowLookup, selected: Sequence[int]) -> Chart:
    figure = style.figure("residual", "distance")
    return points.scatter(
        figure,
        table["residual"].to_numpy(),
        table["cooks_distance"].to_numpy(),
        rows,
        selected,
        _above(table),
        _COLOURS,
    )


def parameters(change: pd.DataFrame) -> go.Figure:
    moves = change.iloc[0]
    moves = moves.iloc[np.argsort(-moves.abs().to_numpy(), kind="stable")[:_PARAMETERS][::-1]]
    theta = [change.attrs["theta"][name] for name in moves.index]
    hover = [
        f"{style.plain(name, 60)}<br>with the row: {now:.4g}<br>without it: {now - move:.4g}"
        for (name, move), now in zip(moves.items(), theta, strict=True)
    ]
    figure = style.figure("change in the parameter", None, height=398)
    figure.add_trace(
        go.Bar(x=moves.to_numpy(), orientation="h", marker_color=style.ACCENT, hovertext=hover, hoverinfo="text")
    )
    return figure.update_yaxes(tickvals=np.arange(len(moves)), ticktext=[style.plain(name, 34) for name in moves.index])


def _above(table: pd.DataFrame) -> Array:
    return np.asarray(table["cooks_distance"] > table.attrs["threshold"])
