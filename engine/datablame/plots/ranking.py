"""All training rows from the most helpful to the most harmful."""

import numpy as np

from datablame.plots import style
from datablame.plots.row_scatter import ChartRows, RowChart, scatter, thinned
from datablame.plots.style import Array


def ranked(scores: Array, stderr: Array | None, *, unit: str, rows: ChartRows) -> RowChart:
    rank = np.empty(len(scores))
    rank[np.argsort(-scores, kind="stable")] = np.arange(1, len(scores) + 1)
    figure = style.empty_figure(f"rank, from most helpful to most harmful · unit: {unit}", "score", height=300)
    figure.add_hline(0, line=style.GUIDE_LINE)
    if stderr is not None:
        drawn = thinned(rank, scores)
        bars = {"array": stderr[drawn], "color": style.NEUTRAL, "thickness": 0.7, "width": 0}
        figure.add_scatter(
            x=rank[drawn], y=scores[drawn], error_y=bars, mode="markers", marker_size=0.1, hoverinfo="skip", opacity=0.5
        )
    return scatter(figure, rank, scores, rows=rows, highlight=scores < 0, colours=(style.HELPFUL, style.HARMFUL))
