"""What dropping or relabelling rows does to the loss."""

import numpy as np
import pandas as pd

from datablame.plots import style
from datablame.plots.row_scatter import against_diagonal
from datablame.plots.style import Figure

_MOST_HARMFUL_SHOWN = 10
_MOST_HELPFUL_SHOWN = 6


def group_effects(table: pd.DataFrame) -> Figure:
    """From `Study.group_influence`, with a column `effect` that holds the figure to draw as each group's bar."""
    if table["retrained"].notna().any():
        table = table.dropna(subset="retrained")
    if len(table) > _MOST_HARMFUL_SHOWN + _MOST_HELPFUL_SHOWN:
        table = pd.concat([table.head(_MOST_HARMFUL_SHOWN), table.tail(_MOST_HELPFUL_SHOWN)])
    table = table[::-1]
    positions = np.arange(len(table))
    x_title = "change in loss without the group: below 0, it hurts"
    figure = style.empty_figure(x_title, height=110 + 28 * len(table), bargap=0.35, **style.LEGEND_ABOVE)
    figure.add_bar(
        x=table["effect"],
        orientation="h",
        marker_color=np.where(table["effect"] < 0, style.HARMFUL, style.HELPFUL),
        showlegend=False,
        hovertemplate="%{x:.3g}<extra></extra>",
    )
    for column, name, symbol in (("additive", "added up", "circle"), ("newton", "Newton step", "diamond")):
        marker = {"symbol": symbol, "size": 9, "color": "white", "line": {"width": 1.5, "color": "#4a4e5e"}}
        figure.add_scatter(x=table[column], y=positions, mode="markers", name=name, marker=marker)
    names = [style.escaped(name, 28) for name in table.index]
    return figure.update_yaxes(tickvals=positions, ticktext=names, showgrid=False)


def estimate_against_truth(outcome: pd.DataFrame) -> Figure:
    """From `Study.what_if`, with retraining."""
    estimated = (outcome["estimated"] - outcome["before"]).to_numpy()
    retrained = (outcome["retrained"] - outcome["before"]).to_numpy()
    figure = style.empty_figure("estimated change in loss", "after retraining", height=300)
    return against_diagonal(figure, estimated, retrained, ids=outcome.index)
