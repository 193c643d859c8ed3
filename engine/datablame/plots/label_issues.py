"""How likely labels are wrong, how much they hurt, who gave them, and how soon a review finds the planted ones."""

import numpy as np
import pandas as pd

from datablame.plots import style
from datablame.plots.row_scatter import ChartRows, RowChart, scatter
from datablame.plots.style import Array, Figure
from datablame.wording import Scale


def score_against_harm(
    issues: pd.DataFrame, rows: ChartRows, loss: float, scale: Scale, metric: str | None
) -> RowChart:
    """From the training rows of `Study.label_issues`. With no `metric`, harm is drawn as a share of `loss`."""
    harms, change, now = issues["harm"], f"gain in {metric}", scale.shown(loss)
    if metric is None:
        harms, change = (now - (loss - harms).map(scale.shown)) / (now or 1), f"fall in the {scale.word}"
    figure = style.empty_figure("chance that the label is wrong", f"{change} if it were changed", height=420)
    return scatter(
        figure.update_xaxes(tickformat=".0%").update_yaxes(tickformat="~%" if metric is None else "~g"),
        issues["score"].to_numpy(),
        harms.to_numpy(),
        rows=rows,
        highlight=issues["flagged"].to_numpy(),
        colours=(style.NEUTRAL, style.HARMFUL),
    )


def annotators(table: pd.DataFrame) -> Figure:
    """From `Study.annotators`: each one's share of wrong labels, with its interval. A click gives the line's number."""
    share, lines = table["wrong_share"], np.arange(len(table))
    names = {"tickvals": lines, "ticktext": [style.escaped(name, 20) for name in table.index], "autorange": "reversed"}
    shares = {"tickformat": ".0%", "rangemode": "tozero"}
    figure = style.empty_figure("share of wrong labels", height=80 + 27 * len(table), xaxis=shares, yaxis=names)
    return figure.add_scatter(
        x=share,
        y=lines,
        mode="markers",
        marker={"color": style.HARMFUL, "size": 10},
        error_x={
            "array": table["high"] - share,
            "arrayminus": share - table["low"],
            "color": style.NEUTRAL,
            "width": 0,
        },
        customdata=lines[:, None].tolist(),
        hovertemplate="%{x:.0%} wrong<extra></extra>",
    )


def planted_errors_found(is_planted: Array, queue: Array, reviewed: Array, *, marked: int | None = None) -> Figure:
    """`queue`, `reviewed` and `marked` are positions in the mask `is_planted`. A click on an error gives its own."""
    total = int(is_planted.sum())
    length = min(max(3 * total, len(reviewed)), len(queue))
    figure = style.empty_figure("rows reviewed", "planted errors found", **style.LEGEND_ABOVE)
    figure.add_scatter(
        x=[0, length],
        y=[0, length * total / len(queue)],
        mode="lines",
        name="at random",
        line={"color": style.NEUTRAL, "dash": "dot"},
        hoverinfo="skip",
    )
    for name, rows, colour in (
        ("the likeliest first", queue[:length], style.ACCENT),
        ("your review", reviewed, style.HELPFUL),
    ):
        found = np.r_[0, np.cumsum(is_planted[rows])]
        hits = np.flatnonzero(is_planted[rows])
        common = {"name": name, "legendgroup": name}
        figure.add_scatter(y=found, mode="lines", line_color=colour, hoverinfo="skip", **common)
        figure.add_scatter(
            x=hits + 1,
            y=found[hits + 1],
            mode="markers",
            marker={"color": colour, "size": 6},
            customdata=rows[hits, None].tolist(),
            hovertemplate="%{y:,} found in %{x:,} rows<extra></extra>",
            showlegend=False,
            **common,
        )
        for hit in hits[rows[hits] == marked]:
            style.ringed(figure, hit + 1, found[hit + 1])
    return figure.add_hline(
        total, line=style.GUIDE_LINE, annotation_text=f"all {total}", annotation_position="bottom left"
    )
