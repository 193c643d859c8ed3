"""Scores beside real retraining, and beside each other."""

import numpy as np
import pandas as pd

from datablame.plots import cell_grid, style
from datablame.plots.style import Array, Figure

_VERDICT_COLOURS = {"holds": style.ACCENT, "weak": "#b39ddb"}


def removal(
    table: pd.DataFrame,
    *,
    seed_noise: float | None,
    self_influence: bool,
    metric: str | None,
    loss: str,
    positive_harms: bool,
) -> Figure:
    """The real change in loss, or in a metric, as rows are removed, from `Verification.removal`.

    A click gives the number of rows, which is negative for those from the bottom of the ranking.
    """
    table = table.reindex([0, *table.index], fill_value=0.0)
    counts = table.index.to_numpy()
    if self_influence:
        y_title = f"real change in their own {loss}"
        names = {"helpful": "most memorised", "harmful": "least memorised"}
    elif metric is not None:
        y_title = metric
        names = {"helpful": "highest scores", "harmful": "lowest scores"}
    else:
        y_title = f"real change in the {loss}"
        names = {"helpful": "most helpful", "harmful": "most harmful"}
    figure = style.empty_figure("rows removed", y_title, height=240, **style.LEGEND_ABOVE)

    def add_band(low: Array, high: Array, *, name: str, colour: str) -> None:
        outline = {"x": np.r_[counts, counts[::-1]], "y": np.r_[low, high[::-1]]}
        figure.add_scatter(**outline, fill="toself", fillcolor=colour, mode="none", name=name, hoverinfo="skip")

    low, high = table["random_low"].to_numpy(), table["random_high"].to_numpy()
    add_band(low, high, name="random rows", colour="rgba(139, 144, 163, 0.25)")
    if seed_noise:
        noise = np.full(len(counts), seed_noise)
        add_band(-noise, noise, name="another seed", colour="rgba(116, 102, 227, 0.2)")
    for column, colour in zip(("helpful", "harmful"), style.by_sign(positive_harms), strict=True):
        clicks = [[count if column == "helpful" else -count] for count in counts.tolist()]
        figure.add_scatter(
            x=counts, y=table[column], mode="lines+markers", name=names[column], line_color=colour, customdata=clicks
        )
    return figure


def method_accuracy(table: pd.DataFrame) -> Figure:
    """Each method's correlation with retraining and its interval, from `Comparison.table`. A click gives its line."""
    table = table[::-1]
    figure = style.empty_figure("rank correlation with real retraining", height=60 + 32 * len(table), bargap=0.4)
    figure.add_bar(
        x=table["correlation"],
        y=table.index,
        orientation="h",
        marker_color=table["verdict"].map(_VERDICT_COLOURS).fillna(style.NEUTRAL),
        error_x={
            "array": table["high"] - table["correlation"],
            "arrayminus": table["correlation"] - table["low"],
            "color": style.NEUTRAL,
        },
        customdata=np.arange(len(table))[::-1, None].tolist(),
        hovertemplate="%{x:.2f}<extra></extra>",
    )
    return figure.update_xaxes(range=[min(table["low"].min(), 0), 1.02])


def method_agreement(table: pd.DataFrame, number_format: str, marked: int | None = None) -> Figure:
    """A table of methods by methods, shaded from 0 to 1. Cells are numbered line by line, and a click gives one."""
    values = table.to_numpy().ravel()
    numbers = np.arange(len(values))
    rows, columns = np.divmod(numbers, len(table))
    cells = pd.DataFrame(
        {
            "row": rows,
            "column": columns,
            "shade": values,
            "text": [format(value, number_format) for value in values],
            "tooltip": table.index[rows] + " and " + table.columns[columns],
            "value": numbers,
            "is_marked": numbers == marked,
        }
    )
    return cell_grid.shaded(cells, table.index.tolist(), height=90 + 32 * len(table))
