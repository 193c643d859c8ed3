"""What each column is worth, and one column's distribution. Each mark carries its position."""

import numpy as np
import pandas as pd

from datablame.plots import style
from datablame.plots.findings import add_bands
from datablame.plots.style import Array, Figure
from datablame.wording import Scale


def worth_bars(names: list[str], without: Array, shuffled: Array, scale: Scale, value: float, chosen: int) -> Figure:
    """`without` and `shuffled` are the metric's values in each case. The bars run from its `value` as it is."""
    now, figure = scale.shown(value), style.empty_figure(height=110 + 28 * len(names), barmode="overlay")
    ends, ticks = (np.array([scale.shown(one) for one in values]) for values in (without, shuffled))
    reach = np.r_[now, ends, ticks]
    low, high = np.nanmin(reach), np.nanmax(reach)
    room = 0.04 * (high - low) or 0.01
    add_bands(figure, names, (low - room, high + room), chosen=chosen)
    figure.data[0].showlegend = False
    helps = (ends > now) == scale.rises_with_harm
    for name, colour, is_drawn in (("without it", style.HELPFUL, helps), ("better without", style.HARMFUL, ~helps)):
        rows = np.flatnonzero(is_drawn & ~np.isnan(ends))
        bar = {"orientation": "h", "width": 0.55, "marker_color": colour, "hoverinfo": "skip"}
        figure.add_bar(x=ends[rows] - now, y=rows, base=now, name=name, showlegend=bool(len(rows)), **bar)
    tick = {"symbol": "line-ns", "size": 13, "line": {"color": style.NEUTRAL, "width": 3}}
    figure.add_scatter(x=ticks, mode="markers", marker=tick, name="with it shuffled", hoverinfo="skip")
    figure.add_vline(now, line=style.GUIDE_LINE)
    return figure.update_layout(**style.LEGEND_ABOVE).update_xaxes(
        title_text=f"test {scale.title}", exponentformat="none"
    )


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
    figure.update_xaxes(tickvals=places, ticktext=names)
    return figure.update_layout(**style.LEGEND_ABOVE).update_yaxes(tickformat="~%", rangemode="tozero")
