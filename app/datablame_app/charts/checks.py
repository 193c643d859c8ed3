"""Scores beside real retraining, and beside each other."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

import datablame
from datablame import _service as service
from datablame_app.charts import points, style

_LEGEND = {"showlegend": True, "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"}}
_VERDICTS = {"holds": style.ACCENT, "weak": "#b39ddb"}


def removal(found: "datablame.Verification", own: bool) -> go.Figure:
    assert found.removal is not None
    table = found.removal.reindex([0, *found.removal.index], fill_value=0.0)
    x = table.index.to_numpy()
    figure = style.figure("rows removed", f"real change in {'their own' if own else 'the'} loss", 300, **_LEGEND)
    bands = {"random rows": (table["random_low"], table["random_high"], "rgba(139, 144, 163, 0.25)")}
    if found.seed_noise:
        bands["another seed"] = (0 * x - found.seed_noise, 0 * x + found.seed_noise, "rgba(116, 102, 227, 0.2)")
    for name, (low, high, colour) in bands.items():
        figure.add_scatter(
            x=np.r_[x, x[::-1]],
            y=np.r_[low, np.flip(np.asarray(high))],
            fill="toself",
            fillcolor=colour,
            mode="none",
            name=name,
            hoverinfo="skip",
        )
    names = ("most memorised", "least memorised") if own else ("most helpful", "most harmful")
    for column, name, colour in zip(("helpful", "harmful"), names, (style.HELPFUL, style.HARMFUL), strict=True):
        figure.add_scatter(x=x, y=table[column], mode="lines+markers", name=name, line_color=colour)
    return figure


def accuracy(table: pd.DataFrame) -> go.Figure:
    table = table[::-1]
    bars = go.Bar(
        x=table["correlation"],
        y=table.index,
        orientation="h",
        marker_color=table["verdict"].map(_VERDICTS).fillna(style.NEUTRAL),
        error_x={
            "array": table["high"] - table["correlation"],
            "arrayminus": table["correlation"] - table["low"],
            "color": style.NEUTRAL,
        },
        hovertemplate="%{x:.2f}<extra></extra>",
    )
    figure = style.figure("rank correlation with real retraining", None, 70 + 36 * len(table), bargap=0.4)
    return figure.add_trace(bars).update_xaxes(range=[min(table["low"].min(), 0), 1.02])


def matrix(table: pd.DataFrame, spelling: str) -> go.Figure:
    cells = go.Heatmap(
        z=table.to_numpy(),
        x=table.columns,
        y=table.index,
        texttemplate=f"%{{z:{spelling}}}",
        hoverinfo="skip",
        **style.SHADED_CELLS,
    )
    return (
        style.figure(None, None, 120 + 36 * len(table))
        .add_trace(cells)
        .update_yaxes(autorange="reversed", showgrid=False)
    )


def groups(table: pd.DataFrame) -> go.Figure:
    table = table.dropna(subset="retrained") if table["retrained"].notna().any() else table
    table = (table if len(table) <= 16 else table.iloc[np.r_[:10, -6:0]])[::-1]
    best, positions = service.best_effects(table), np.arange(len(table))
    figure = style.figure(
        "change in loss without the group: below 0, it hurts", None, 110 + 28 * len(table), bargap=0.35, **_LEGEND
    )
    figure.add_bar(
        x=best,
        orientation="h",
        marker_color=np.where(best < 0, style.HARMFUL, style.HELPFUL),
        showlegend=False,
        hovertemplate="%{x:.3g}<extra></extra>",
    )
    for column, name, symbol in (("additive", "added up", "circle"), ("newton", "Newton step", "diamond")):
        figure.add_scatter(
            x=table[column],
            y=positions,
            mode="markers",
            name=name,
            marker={"symbol": symbol, "size": 9, "color": "white", "line": {"width": 1.5, "color": "#4a4e5e"}},
        )
    return figure.update_yaxes(
        tickvals=positions, ticktext=[style.plain(name, 28) for name in table.index], showgrid=False
    )


def estimate_against_truth(outcome: pd.DataFrame) -> go.Figure:
    x, y = ((outcome[name] - outcome["before"]).to_numpy() for name in ("estimated", "retrained"))
    drawn, ends = points.thinned(x, y), [min(x.min(), y.min()), max(x.max(), y.max())]
    figure = style.figure("estimated change in loss", "after retraining", 300)
    figure.add_scatter(x=ends, y=ends, mode="lines", line={"color": style.NEUTRAL, "width": 1}, hoverinfo="skip")
    hover = [f"row {style.plain(one)}" for one in outcome.index[drawn]]
    return figure.add_scatter(
        x=x[drawn],
        y=y[drawn],
        mode="markers",
        marker={"color": style.ACCENT, "opacity": 0.6},
        hovertext=hover,
        hoverinfo="text+x+y",
    )
