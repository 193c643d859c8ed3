"""A scatter of training rows. It draws a few thousand at most, extremes first, and selects from all."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import NDArray

from datablame.results import without_pictures
from datablame_app.charts import style

Array = NDArray[Any]
RowLookup = Callable[[Array], pd.DataFrame]

MAX_POINTS = 2500
_WEBGL_FROM = 1000
_HOVER_COLUMNS = 7


@dataclass(frozen=True, eq=False)
class Chart:
    figure: go.Figure
    x: Array
    y: Array | None
    """None where only the horizontal position matters, as in a histogram."""

    def rows_in(self, boxes: Sequence[Mapping[str, Any]], points: Sequence[Mapping[str, Any]]) -> Array:
        """Places of the selected rows, drawn or not. A point carries its row's place, and a bar its edges."""
        chosen = np.zeros(len(self.x), bool)
        for box in boxes if self.y is not None else ():
            chosen |= _between(self.x, box["x"]) & _between(self.y, box["y"])
        for point in points:
            carried = point.get("customdata", ())
            carried = list(carried.values()) if isinstance(carried, Mapping) else np.ravel(carried).tolist()
            if self.y is None and len(carried) == 2:
                chosen |= _between(self.x, carried)
            elif carried:
                chosen[int(carried[0])] = True
        return np.flatnonzero(chosen)


def scatter(
    figure: go.Figure,
    x: Array,
    y: Array,
    rows: RowLookup,
    selected: Sequence[int],
    shade: Array | None = None,
    colours: tuple[str, str] = (style.ACCENT, style.HARMFUL),
) -> Chart:
    """Add the rows to a figure. Those where `shade` is true take the second colour."""
    drawn = thinned(x, y)
    kind = go.Scattergl if len(drawn) > _WEBGL_FROM else go.Scatter
    shade = np.zeros(len(x), bool) if shade is None else shade
    opacity = 0.3 if len(selected) else 0.75
    for colour, positions in zip(colours, (drawn[~shade[drawn]], drawn[shade[drawn]]), strict=True):
        figure.add_trace(kind(**traced(x, y, positions, rows), marker={"color": colour, "size": 6, "opacity": opacity}))
    if len(selected):
        positions = np.asarray(selected)
        positions = positions[thinned(x[positions], y[positions])]
        marker = {
            "color": np.where(shade[positions], colours[1], colours[0]),
            "size": 9,
            "line": {"width": 1.5, "color": style.NEUTRAL},
        }
        figure.add_trace(kind(**traced(x, y, positions, rows), marker=marker))
    figure.update_layout(dragmode="select", selectdirection="d")
    return Chart(figure, x, y)


def thinned(x: Array, y: Array) -> Array:
    """One row for each occupied cell of the finest grid that leaves few enough. Lone points always stay."""
    finite = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(finite) <= MAX_POINTS:
        return finite
    unit = [(values - values.min()) / (np.ptp(values) or 1) for values in (x[finite], y[finite])]
    extremes = finite[np.argpartition(y[finite], (50, -50))[np.r_[:50, -50:0]]]
    for side in (600, 400, 280, 200, 140, 100, 70, 48):
        cells = (unit[0] * side).astype(np.int64) * (side + 1) + (unit[1] * side).astype(np.int64)
        chosen = np.full((side + 1) ** 2, -1)
        chosen[cells] = finite
        if (chosen >= 0).sum() <= MAX_POINTS - len(extremes):
            break
    return np.union1d(chosen[chosen >= 0], extremes)


def traced(x: Array, y: Array, positions: Array, rows: RowLookup) -> dict[str, Any]:
    table = without_pictures(rows(positions)).iloc[:, :_HOVER_COLUMNS]
    names = [style.plain(name, 24) for name in table.columns]
    hover = [
        f"<b>row {style.plain(row[0])}</b><br>"
        + "<br>".join(f"{name}: {style.plain(cell, 70)}" for name, cell in zip(names, row[1:], strict=True))
        for row in table.itertuples(name=None)
    ]
    return {
        "x": x[positions],
        "y": y[positions],
        "mode": "markers",
        "customdata": positions[:, None].tolist(),
        "hovertext": hover,
        "hoverinfo": "text",
    }


def _between(values: Any, ends: Sequence[float]) -> Array:
    return np.asarray((values >= min(ends)) & (values <= max(ends)))
