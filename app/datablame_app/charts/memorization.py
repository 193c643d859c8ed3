"""Three views of self-influence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from datablame_app.charts import points, style
from datablame_app.charts.points import Array, Chart, RowLookup

_HEIGHT = 330


def distribution(scores: Array, selected: Sequence[int]) -> Chart:
    """Counts are on a log scale, since the few rows in the tail are the point."""
    finite = scores[np.isfinite(scores)]
    edges = np.histogram_bin_edges(finite, 30)
    figure = style.figure("self-influence", "rows", _HEIGHT, barmode="overlay", dragmode="select", selectdirection="h")
    for part, opacity in ((finite, 0.35 if len(selected) else 0.85), (scores[list(selected)], 1.0)):
        figure.add_trace(
            go.Bar(
                x=(edges[:-1] + edges[1:]) / 2,
                y=np.histogram(part, edges)[0],
                customdata=np.c_[edges[:-1], edges[1:]].tolist(),
                marker={"color": style.ACCENT, "opacity": opacity},
                hovertemplate="%{y:,} rows from %{customdata[0]:.3g} to %{customdata[1]:.3g}<extra></extra>",
            )
        )
    figure.update_layout(bargap=0.08).update_yaxes(
        type="log", dtick=1, exponentformat="none", range=[-0.3, np.log10(len(scores)) + 0.1]
    )
    return Chart(figure, scores, None)


def against_loss(scores: Array, losses: Array, loss_name: str, rows: RowLookup, selected: Sequence[int]) -> Chart:
    return points.scatter(
        style.figure(f"{loss_name} on the row", "self-influence", _HEIGHT), losses, scores, rows, selected
    )


def by_label(scores: Array, labels: pd.Series, task: str, rows: RowLookup, selected: Sequence[int]) -> Chart:
    if task == "regression":
        return points.scatter(
            style.figure("label", "self-influence", _HEIGHT), labels.to_numpy(), scores, rows, selected
        )
    codes, classes = pd.factorize(labels, sort=True)
    figure = style.figure(None, "self-influence", _HEIGHT)
    figure.update_xaxes(tickvals=np.arange(len(classes)), ticktext=[style.plain(name, 18) for name in classes])
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(codes))
    return points.scatter(figure, codes + jitter, scores, rows, selected)
