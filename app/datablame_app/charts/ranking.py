"""All training rows from the most helpful to the most harmful."""

from collections.abc import Sequence

import numpy as np

from datablame_app.charts import points, style
from datablame_app.charts.points import Array, Chart, RowLookup


def ranked(scores: Array, errors: Array | None, unit: str, rows: RowLookup, selected: Sequence[int]) -> Chart:
    rank = np.empty(len(scores))
    rank[np.argsort(-scores, kind="stable")] = np.arange(1, len(scores) + 1)
    figure = style.figure(f"rank, from most helpful to most harmful · unit: {unit}", "score", height=300)
    figure.add_hline(0, line={"color": style.NEUTRAL, "width": 1})
    if errors is not None:
        drawn = points.thinned(rank, scores)
        bars = {"array": errors[drawn], "color": style.NEUTRAL, "thickness": 0.7, "width": 0}
        figure.add_scatter(
            x=rank[drawn], y=scores[drawn], error_y=bars, mode="markers", marker_size=0.1, hoverinfo="skip", opacity=0.5
        )
    return points.scatter(figure, rank, scores, rows, selected, scores < 0, (style.HELPFUL, style.HARMFUL))
