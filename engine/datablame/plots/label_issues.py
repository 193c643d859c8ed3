"""How likely labels are wrong, how much they hurt, and how soon a review finds the planted ones."""

import numpy as np
import pandas as pd

from datablame.plots import style
from datablame.plots.row_scatter import ChartRows, RowChart, scatter
from datablame.plots.style import Array, Figure


def score_against_harm(issues: pd.DataFrame, rows: ChartRows, *, loss: float) -> RowChart:
    """From the training rows of `Study.label_issues`. Harm to the loss is drawn as a share of `loss`."""
    metric = issues.attrs.get("harm_to")
    change = "fall in the error" if metric is None else f"gain in {metric}"
    figure = style.empty_figure("chance that the label is wrong", f"{change} if it were changed", height=420)
    return scatter(
        figure.update_xaxes(tickformat=".0%").update_yaxes(tickformat="~%" if metric is None else "~g"),
        issues["score"].to_numpy(),
        issues["harm"].to_numpy() / (loss if loss and metric is None else 1.0),
        rows=rows,
        highlight=issues["flagged"].to_numpy(),
        colours=(style.NEUTRAL, style.HARMFUL),
    )


def planted_errors_found(is_planted: Array, queue: Array, reviewed: Array) -> Figure:
    """`queue` and `reviewed` are positions in the mask `is_planted`, in the order of review."""
    total = int(is_planted.sum())
    length = min(max(3 * total, len(reviewed)), len(queue))
    legend = {"orientation": "h", "y": 1.15}
    figure = style.empty_figure("rows reviewed", "planted errors found", showlegend=True, legend=legend)
    curves = {
        "at random": (np.full(length, total / len(queue)), {"color": style.NEUTRAL, "dash": "dot"}),
        "in the queue's order": (is_planted[queue[:length]], {"color": style.ACCENT}),
        "your review": (is_planted[reviewed], {"color": style.HARMFUL, "width": 4}),
    }
    for name, (hits, line) in curves.items():
        figure.add_scatter(y=np.r_[0, np.cumsum(hits)], mode="lines", name=name, line=line)
    return figure.add_hline(
        total, line=style.GUIDE_LINE, annotation_text=f"all {total}", annotation_position="bottom left"
    )
