"""All training rows from the most helpful to the most harmful."""

from collections.abc import Sequence

import numpy as np

from datablame_app.charts import points, style
from datablame_app.charts.points import Array, Chart, RowLookup


def ranked(scores: Array, unit: str, rows: RowLookup, selected: Sequence[int]) -> Chart:
    rank = np.empty(len(scores))
    rank[np.argsort(-scores, kind="stable")] = np.arange(1, len(scores) + 1)
    figure = style.figure(f"rank, from most helpful to most harmful · unit: {unit}", "score", height=300)
    figure.add_hline(0, line={"color": style.NEUTRAL, "width": 1})
    return points.scatter(figure, rank, scores, rows, selected, scores < 0, (style.HELPFUL, style.HARMFUL))
