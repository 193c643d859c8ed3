"""How likely labels are wrong, how much they hurt, and how soon a review finds the planted ones."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from datablame_app.charts import points, style
from datablame_app.charts.points import Array, Chart, RowLookup


def against_harm(issues: pd.DataFrame, rows: RowLookup, selected: Sequence[int]) -> Chart:
    figure = style.figure("chance that the label is wrong", "fall in test loss if it were changed").update_xaxes(
        tickformat=".0%"
    )
    score, harm, flagged = (issues[name].to_numpy() for name in ("score", "harm", "flagged"))
    return points.scatter(figure, score, harm, rows, selected, flagged, (style.NEUTRAL, style.HARMFUL))


def found(planted: Array, order: Array, reviewed: Array) -> go.Figure:
    total, reach = int(planted.sum()), min(max(3 * int(planted.sum()), len(reviewed)), len(order))
    figure = style.figure(
        "rows reviewed", "planted errors found", showlegend=True, legend={"orientation": "h", "y": 1.15}
    )
    curves = {
        "at random": (np.full(reach, total / len(order)), {"color": style.NEUTRAL, "dash": "dot"}),
        "in the queue's order": (planted[order[:reach]], {"color": style.ACCENT}),
        "your review": (planted[reviewed], {"color": style.HARMFUL, "width": 4}),
    }
    for name, (hits, line) in curves.items():
        figure.add_scatter(y=np.r_[0, np.cumsum(hits)], mode="lines", name=name, line=line)
    return figure.add_hline(
        total,
        line={"color": style.NEUTRAL, "width": 1},
        annotation_text=f"all {total}",
        annotation_position="bottom left",
    )
