"""Self-influence: its distribution, and how it goes with the loss and the label."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from datablame.plots import style
from datablame.plots.row_scatter import ChartRows, RowChart, scatter
from datablame.plots.style import Array

_HEIGHT = 312


def histogram(scores: Array, selected: Sequence[int] = ()) -> RowChart:
    """Counts are on a log scale, since the few rows in the tail are the point."""
    finite = scores[np.isfinite(scores)]
    edges = np.histogram_bin_edges(finite, 30)
    figure = style.empty_figure(
        "self-influence", "rows", height=_HEIGHT, barmode="overlay", bargap=0.08, dragmode="select", selectdirection="h"
    )
    background_opacity = 0.35 if len(selected) else 0.85
    for values, opacity in ((finite, background_opacity), (scores[list(selected)], 1.0)):
        figure.add_bar(
            x=(edges[:-1] + edges[1:]) / 2,
            y=np.histogram(values, edges)[0],
            customdata=np.c_[edges[:-1], edges[1:]].tolist(),
            marker={"color": style.ACCENT, "opacity": opacity},
            hovertemplate="%{y:,} rows from %{customdata[0]:.3g} to %{customdata[1]:.3g}<extra></extra>",
        )
    figure.update_yaxes(type="log", dtick=1, exponentformat="none", range=[-0.3, np.log10(len(scores)) + 0.1])
    return RowChart(figure, scores, None)


def against(scores: Array, values: pd.Series, *, title: str, rows: ChartRows) -> RowChart:
    """Against another number for each row, such as its loss."""
    return scatter(style.empty_figure(title, "self-influence", height=_HEIGHT), values.to_numpy(), scores, rows=rows)


def by_class(scores: Array, labels: pd.Series, rows: ChartRows) -> RowChart:
    codes, classes = pd.factorize(labels, sort=True)
    figure = style.empty_figure(None, "self-influence", height=_HEIGHT)
    figure.update_xaxes(tickvals=np.arange(len(classes)), ticktext=[style.escaped(name, 18) for name in classes])
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(codes))
    return scatter(figure, codes + jitter, scores, rows=rows)
