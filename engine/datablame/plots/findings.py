"""Findings at a glance: a card's bars, rules with their intervals, and columns. Each mark carries its position."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from datablame.plots import style
from datablame.plots.style import Array, Figure
from datablame.wording import Scale

_LINE_LENGTH, _LINES = 40, 3
"""Of a bar's name, so that the bar keeps half of the chart and its neighbours stay clear."""


def card_bars(lines: Sequence[Any]) -> Figure:
    """Each has a `name`, a `value`, its `text`, and whether it `is_bad`."""
    bars = pd.DataFrame(lines).set_index("name")
    low, high = min(bars["value"].min(), 0), max(bars["value"].max(), 0)
    margin = {"l": 0, "r": 0, "t": 0, "b": 0}
    figure = style.empty_figure(height=26 * len(bars) + 10, margin=margin)
    add_bands(figure, bars.index, (1.3 * low, high + 0.3 * (high - low)), chosen=None)
    add_bars(
        figure, bars["value"], np.where(bars["is_bad"], style.HARMFUL, style.NEUTRAL), text=bars["text"], width=0.7
    )
    return figure.update_xaxes(visible=False)


def harm_bars(table: pd.DataFrame, scale: Scale, value: float, *, chosen: int | None = None) -> Figure:
    """From `Study.causes` or a diff's kinds, with the metric's `value` as it is. Harm is to the right."""
    effects = table["retrained"].fillna(table.get("estimated", 0.0)).to_numpy()
    harms, lows, highs = (-np.asarray(values) for values in (effects, table["high"], table["low"]))
    if scale.is_loss:
        mended, power = np.maximum(value + effects, 1e-12), 0.5 if scale.is_squared else 1
        harms, lows, highs = ((1 + values / mended).clip(0) ** power - 1 for values in (harms, lows, highs))
    is_clear = table["confirmed"].to_numpy() if "confirmed" in table else lows > 0
    colours = np.where(is_clear, style.HARMFUL, np.where(highs < 0, style.HELPFUL, style.NEUTRAL))
    names = table["rule"] if "rule" in table else [f"{count:,} {kind}" for kind, count in table["rows"].items()]
    figure = _interval_bars(names, harms, (lows, highs), colours=colours, chosen=chosen)
    title = f"{'rise in' if scale.is_loss else 'harm to'} the test {scale.title}"
    return figure.update_xaxes(title_text=title, tickformat="~%" if scale.is_loss else None)


def slice_bars(table: pd.DataFrame, scale: Scale, *, chosen: int | None = None) -> Figure:
    """From `Study.weak_slices`. A tick marks the figure of the other test rows."""
    colours = np.where(table["confirmed"], style.HARMFUL, style.NEUTRAL)
    values, lows, highs, others = (
        table[name].map(scale.shown).to_numpy() for name in ("value", "low", "high", "others")
    )
    figure = _interval_bars(table["rule"], values, (lows, highs), colours=colours, chosen=chosen)
    tick = {"symbol": "line-ns", "size": 26, "line": {"color": style.HELPFUL, "width": 3}}
    figure.add_scatter(x=others, y=np.arange(len(table)), mode="markers", marker=tick, hoverinfo="skip")
    return figure.update_xaxes(title_text=f"test {scale.title} there; the blue tick is that of the other rows")


def worth_bars(names: pd.Index, without: Array, shuffled: Array, scale: Scale, value: float, chosen: int) -> Figure:
    """`without` and `shuffled` are the metric's values in each case. The bars run from its `value` as it is."""
    now, figure = scale.shown(value), style.empty_figure(height=110 + 28 * len(names))
    ends, ticks = (np.array([scale.shown(one) for one in values]) for values in (without, shuffled))
    reach = np.r_[now, ends, ticks]
    low, high = np.nanmin(reach), np.nanmax(reach)
    room = 0.04 * (high - low) or 0.01
    add_bands(figure, names, (low - room, high + room), chosen=chosen)
    helps = (ends > now) == scale.rises_with_harm
    for name, colour, is_drawn in (("without it", style.HELPFUL, helps), ("better without", style.HARMFUL, ~helps)):
        rows = np.flatnonzero(is_drawn & ~np.isnan(ends))
        add_bars(figure, ends[rows] - now, colour, y=rows, base=now, name=name, showlegend=bool(len(rows)))
    tick = {"symbol": "line-ns", "size": 13, "line": {"color": style.NEUTRAL, "width": 3}}
    figure.add_scatter(x=ticks, mode="markers", marker=tick, name="with it shuffled", hoverinfo="skip")
    figure.add_vline(now, line=style.GUIDE_LINE)
    return figure.update_layout(**style.LEGEND_ABOVE).update_xaxes(title_text=f"test {scale.title}")


def distribution(bars: pd.DataFrame, name: object) -> Figure:
    """From a `Histogram`'s table. The training rows are bars, and the test rows ticks on them."""
    places, names = np.arange(len(bars)), [style.escaped(one, 18) for one in bars["name"]]
    figure = style.empty_figure(style.escaped(name), "share of the rows", height=330, barmode="overlay", bargap=0.12)
    for title, colour, part in (("training", style.NEUTRAL, ~bars["is_odd"]), ("odd", style.HARMFUL, bars["is_odd"])):
        figure.add_bar(
            x=places[part],
            y=bars["share"][part],
            width=0.88,
            name=title,
            showlegend=bool(part.any()),
            marker_color=colour,
            customdata=bars.index[part].to_numpy()[:, None].tolist(),
            hovertext=np.array(names)[part],
            hovertemplate="%{hovertext}: %{y:.1%}<extra></extra>",
        )
    if "test_share" in bars:
        tick = {"symbol": "diamond", "size": 8, "color": style.ACCENT}
        figure.add_scatter(x=places, y=bars["test_share"], mode="markers", marker=tick, name="test", hoverinfo="skip")
    is_range = (bars["start"] != "").to_numpy()  # As an axis: a few of their starts, at the bars' left edges.
    starts = bars["start"].set_axis(places - 0.5)[is_range].iloc[2:-2:4]
    ticks = pd.concat([pd.Series(names, places)[~is_range], starts]).sort_index()
    figure.update_xaxes(tickvals=ticks.index, ticktext=ticks)
    return figure.update_layout(**style.LEGEND_ABOVE).update_yaxes(tickformat="~%", rangemode="tozero")


def _interval_bars(
    names: Any, values: Array, bounds: tuple[Array, Array], *, colours: Array, chosen: int | None
) -> Figure:
    below, above = (np.nan_to_num(np.abs(bound - values), posinf=0) for bound in bounds)
    low, high = (values - below).min(initial=0), (values + above).max(initial=0)
    room = 0.05 * (high - low) or 0.01
    figure = style.empty_figure(height=70 + 44 * len(values))
    add_bands(figure, names, (low - room, high + room), chosen=chosen)
    errors = {"array": above, "arrayminus": below, "color": style.NEUTRAL, "thickness": 1.5}
    add_bars(figure, values, colours, error_x=errors)
    return figure.update_xaxes(zeroline=True)


def add_bars(figure: Figure, lengths: Any, colours: Any, **options: Any) -> None:
    """One on each line, with any `text` at its end."""
    usual = {
        "width": 0.55,
        "textposition": "outside",
        "constraintext": "none",
        "cliponaxis": False,
        "hoverinfo": "skip",
    }
    figure.add_bar(x=lengths, orientation="h", marker_color=colours, **usual | options)


def add_bands(figure: Figure, names: Any, span: tuple[float, float], *, chosen: int | None) -> None:
    """A named band behind each bar takes the clicks, however short the bar is."""
    positions = np.arange(len(names))
    figure.add_bar(
        x=np.full(len(names), span[1] - span[0]),
        base=span[0],
        orientation="h",
        width=0.96,
        marker_color=np.where(positions == chosen, "rgba(116, 102, 227, 0.14)", "rgba(0, 0, 0, 0)"),
        marker_line_width=0,
        customdata=positions[:, None].tolist(),
        hovertext=[style.escaped(name, 200) for name in names],
        hoverinfo="text",
        showlegend=False,
    )
    figure.update_layout(barmode="overlay").update_xaxes(range=span)
    wrapped = (textwrap.wrap(str(name), _LINE_LENGTH, max_lines=_LINES, placeholder="…") for name in names)
    texts = ["<br>".join(style.escaped(line, _LINE_LENGTH) for line in lines) for lines in wrapped]
    figure.update_yaxes(tickvals=positions, ticktext=texts, showgrid=False, autorange="reversed")
