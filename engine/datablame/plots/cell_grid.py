"""A square table of shaded cells. They are drawn as bars, since Plotly cannot select a heatmap's cells."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd

from datablame.plots import style
from datablame.plots.style import Figure

_SIDE = 0.92
_UPRIGHT_CHARACTERS = 40
"""About how many fit side by side under the cells."""


def shaded(
    cells: pd.DataFrame, names: Sequence[str], *, x_title: str | None = None, y_title: str | None = None, height: int
) -> Figure:
    """`cells` has `row`, `column`, `shade` from 0 to 1, `text`, `tooltip`, `is_marked`, and the `value` of a click."""
    axis = {
        "tickvals": np.arange(len(names)),
        "ticktext": list(names),
        "tickfont": {"size": 12 if len(names) <= 6 else 10},
        "showgrid": False,
        "fixedrange": True,
    }
    room = _UPRIGHT_CHARACTERS // len(names)
    wrapped = [textwrap.wrap(name, room, break_long_words=False) or [""] for name in names]
    is_crowded = any(len(lines) > 2 or max(map(len, lines)) > room for lines in wrapped)
    x_ticks = {"tickangle": -30} if is_crowded else {"tickangle": 0, "ticktext": list(map("<br>".join, wrapped))}
    ends = [-0.5, len(names) - 0.5]
    figure = style.empty_figure(
        x_title,
        y_title,
        height=height,
        barmode="overlay",
        xaxis={**axis, "range": ends, **x_ticks},
        yaxis={**axis, "range": ends[::-1]},
    )
    marker = {
        "color": [f"rgba(116, 102, 227, {0.08 + 0.5 * shade:.2f})" for shade in cells["shade"].clip(0, 1).fillna(0)],
        "line": {"color": style.ACCENT, "width": np.where(cells["is_marked"], 3, 0)},
        "cornerradius": 3,
    }
    figure.add_bar(
        x=cells["column"],
        y=np.full(len(cells), _SIDE),
        base=cells["row"] - _SIDE / 2,
        width=_SIDE,
        marker=marker,
        customdata=cells[["value"]].to_numpy().tolist(),
        hovertext=cells["tooltip"],
        hoverinfo="text",
    )
    font = {"size": 13 if len(names) <= 6 else 10}
    return figure.add_scatter(
        x=cells["column"], y=cells["row"], mode="text", text=cells["text"], textfont=font, hoverinfo="skip"
    )
