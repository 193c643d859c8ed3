"""The classical diagnostic plots of `Study.cooks_distance`, and the parameters that one row moves."""

import numpy as np
import pandas as pd

from datablame import wording
from datablame.plots import style
from datablame.plots.row_scatter import ChartRows, RowChart, scatter
from datablame.plots.style import Array, Figure

_MAX_PARAMETERS = 12
_COLOURS = (style.NEUTRAL, style.ACCENT)


def index_plot(table: pd.DataFrame, threshold: float, stands_out: Array, rows: ChartRows) -> RowChart:
    distances = table["cooks_distance"].to_numpy()
    figure = style.empty_figure("position in the training data", "Cook's distance", xaxis={"tickformat": ","})
    figure.add_hline(threshold, line={"color": style.ACCENT, "width": 1, "dash": "dash"})
    figure.add_annotation(
        text="4/n", x=1, xref="paper", xanchor="right", y=threshold, yanchor="bottom", showarrow=False
    )
    positions = np.arange(len(table))
    return scatter(figure, positions, distances, rows=rows, highlight=stands_out, colours=_COLOURS)


def against(table: pd.DataFrame, x: str, y: str, stands_out: Array, rows: ChartRows) -> RowChart:
    """Two of the table's columns."""
    figure = style.empty_figure(x, {"cooks_distance": "distance", "residual": "studentised residual"}[y])
    return scatter(figure, table[x].to_numpy(), table[y].to_numpy(), rows=rows, highlight=stands_out, colours=_COLOURS)


def parameter_change(table: pd.DataFrame, theta: dict[str, float], spread: dict[str, float]) -> Figure:
    """The largest changes in the first row of `Study.parameter_change`. A click gives the parameter's position.

    Each is multiplied by its column's standard deviation, so that the columns' units do not matter.
    """
    effects = table.iloc[0].to_numpy() * np.array([spread[name] for name in table.columns])
    largest = np.argsort(-np.abs(effects), kind="stable")[:_MAX_PARAMETERS][::-1]
    largest = largest[effects[largest] != 0]
    changes = table.iloc[0, largest]
    tooltips = []
    for name, change in changes.items():
        value = theta[name]
        with_it, without = wording.figure(value, 4), wording.figure(value - change, 4)
        tooltips.append(f"{style.escaped(name, 60)}<br>with the row: {with_it}<br>without it: {without}")
    figure = style.empty_figure("change in the effect of one standard deviation of the column", height=398)
    figure.add_bar(
        x=effects[largest],
        orientation="h",
        marker_color=style.ACCENT,
        customdata=largest[:, None].tolist(),
        hovertext=tooltips,
        hoverinfo="text",
    )
    names = [style.escaped(name, 34) for name in changes.index]
    return figure.update_yaxes(tickvals=np.arange(len(changes)), ticktext=names)
