"""Charts whose marks are rows. A scatter draws some hundreds at most, extremes first, and selects from all."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from datablame.plots import style
from datablame.plots.style import Array, Figure

RowLookup = Callable[[Array], pd.DataFrame]
"""From positions to a table of those rows."""

MAX_POINTS = 700
"""More would mostly cover each other, and the browser takes about 0.1 ms for each."""
_EXTREMES = 25
_HEIGHT = 320
_TOOLTIP_COLUMNS = 7


@dataclass(frozen=True, eq=False)
class ChartRows:
    """What a chart needs to know of the training rows besides their coordinates."""

    cells: RowLookup
    """For the tooltips."""
    selected: Sequence[int] = ()


@dataclass(frozen=True, eq=False)
class RowChart:
    """A figure whose marks are training rows, with every row's coordinates."""

    figure: Figure
    x: Array
    y: Array | None
    """None where only the horizontal position matters, as in a histogram."""
    series: Array | None = None
    """Each row's entry in a legend that can hide some. A box takes only those of which it shows a point."""

    def positions_in(self, boxes: Sequence[Mapping[str, Any]], points: Sequence[Mapping[str, Any]]) -> Array:
        """Positions of the selected rows, drawn or not. A point carries its row's position, and a bar its edges."""
        is_selected = np.zeros(len(self.x), bool)
        if self.y is not None:
            for box in boxes:
                is_selected |= _between(self.x, box["x"]) & _between(self.y, box["y"])
        for point in points:
            values = custom_data(point)
            if self.y is None and len(values) == 2:
                is_selected |= _between(self.x, values)
            elif values:
                is_selected[int(values[0])] = True
        if self.series is not None:
            shown = [int(values[0]) for values in map(custom_data, points) if values]
            is_selected &= np.isin(self.series, self.series[shown])
        return np.flatnonzero(is_selected)


def custom_data(point: Mapping[str, Any]) -> list[Any]:
    """The values that a selected point carries. The browser sends them as a list or as a mapping by index."""
    values = point.get("customdata", ())
    return list(values.values() if isinstance(values, Mapping) else np.ravel(values).tolist())


def scatter(
    figure: Figure,
    x: Array,
    y: Array,
    *,
    rows: ChartRows,
    highlight: Array | None = None,
    colours: tuple[str, str] = (style.ACCENT, style.HARMFUL),
) -> RowChart:
    """Add the rows to a figure. Those where `highlight` is true take the second colour."""
    drawn = thinned(x, y)
    if highlight is None:
        highlight = np.zeros(len(x), bool)
    opacity = 0.3 if len(rows.selected) else 0.75
    for colour, positions in zip(colours, (drawn[~highlight[drawn]], drawn[highlight[drawn]]), strict=True):
        points = markers(x[positions], y[positions], positions=positions, cells=rows.cells)
        figure.add_scatter(**points, marker={"color": colour, "size": 6, "opacity": opacity})
    if len(rows.selected):
        positions = np.asarray(rows.selected)
        positions = positions[thinned(x[positions], y[positions])]
        marker = {
            "color": np.where(highlight[positions], colours[1], colours[0]),
            "size": 9,
            "line": {"width": 1.5, "color": style.NEUTRAL},
        }
        points = markers(x[positions], y[positions], positions=positions, cells=rows.cells)
        figure.add_scatter(**points, marker=marker)
    figure.update_layout(dragmode="select", selectdirection="d")
    return RowChart(figure, x, y)


def by_class(values: Array, labels: pd.Series, *, title: str, rows: ChartRows) -> RowChart:
    codes, classes = pd.factorize(labels, sort=True)
    figure = style.empty_figure(None, title, height=_HEIGHT)
    figure.update_xaxes(tickvals=np.arange(len(classes)), ticktext=[style.escaped(name, 18) for name in classes])
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(codes))
    return scatter(figure, codes + jitter, values, rows=rows)


def histogram(
    values: Array, *, title: str, selected: Sequence[int], height: int = _HEIGHT, log: bool = False
) -> RowChart:
    """Counts on a `log` scale show the few rows in a tail."""
    finite = values[np.isfinite(values)]
    edges = np.histogram_bin_edges(finite, 30)
    figure = style.empty_figure(
        title, "rows", height=height, barmode="overlay", bargap=0.08, dragmode="select", selectdirection="h"
    )
    for counted, opacity in ((finite, 0.35 if len(selected) else 0.85), (values[list(selected)], 1.0)):
        figure.add_bar(
            x=(edges[:-1] + edges[1:]) / 2,
            y=np.histogram(counted, edges)[0],
            customdata=np.c_[edges[:-1], edges[1:]].tolist(),
            marker={"color": style.ACCENT, "opacity": opacity},
            hovertemplate="%{y:,} rows from %{customdata[0]:,.3~r} to %{customdata[1]:,.3~r}<extra></extra>",
        )
    if log:
        figure.update_yaxes(type="log", dtick=1, exponentformat="none", range=[-0.3, np.log10(len(values)) + 0.1])
    return RowChart(figure, values, None)


def against_diagonal(figure: Figure, x: Array, y: Array, *, ids: pd.Index) -> Figure:
    """Add two estimates of one quantity, with the line on which they would agree. A point carries its position."""
    drawn = thinned(x, y)
    ends = [min(x.min(), y.min()), max(x.max(), y.max())]
    figure.add_scatter(x=ends, y=ends, mode="lines", line=style.GUIDE_LINE, hoverinfo="skip")
    return figure.add_scatter(
        x=x[drawn],
        y=y[drawn],
        mode="markers",
        marker={"color": style.NEUTRAL, "opacity": 0.6},
        customdata=drawn[:, None].tolist(),
        hovertext=[f"row {style.escaped(row_id)}" for row_id in ids[drawn]],
        hoverinfo="text+x+y",
    )


def thinned(x: Array, y: Array) -> Array:
    """Positions of one row for each occupied cell of the finest grid that leaves few enough. Lone points stay."""
    finite = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(finite) <= MAX_POINTS:
        return finite
    unit_x, unit_y = ((values - values.min()) / (np.ptp(values) or 1) for values in (x[finite], y[finite]))
    extremes = finite[np.argpartition(y[finite], (_EXTREMES, -_EXTREMES))[np.r_[:_EXTREMES, -_EXTREMES:0]]]
    for side in (280, 200, 140, 100, 80, 64, 50, 40, 32, 24):
        cells = (unit_x * side).astype(np.int64) * (side + 1) + (unit_y * side).astype(np.int64)
        row_in_cell = np.full((side + 1) ** 2, -1)
        row_in_cell[cells] = finite
        if (row_in_cell >= 0).sum() <= MAX_POINTS - len(extremes):
            break
    return np.union1d(row_in_cell[row_in_cell >= 0], extremes)


def markers(x: Array, y: Array, *, positions: Array, cells: RowLookup) -> dict[str, Any]:
    """The arguments of a trace whose points carry their rows' positions, and show their cells as tooltips."""
    return {
        "x": x,
        "y": y,
        "mode": "markers",
        "customdata": positions[:, None],
        "hovertext": np.array(tooltips(cells(positions)), object),
        "hoverinfo": "text",
    }


def tooltips(rows: pd.DataFrame) -> list[str]:
    """Each row's id and first cells."""
    columns = [[f"<b>row {style.escaped(row_id)}</b>" for row_id in rows.index.tolist()]]
    for name, column in rows.iloc[:, :_TOOLTIP_COLUMNS].items():
        title, values = style.escaped(name, 24), column.tolist()
        keys = list(map(str, values))
        lines = {
            key: f"{title}: {style.escaped(value, 70)}" for key, value in dict(zip(keys, values, strict=True)).items()
        }
        columns.append([lines[key] for key in keys])
    return ["<br>".join(lines) for lines in zip(*columns, strict=True)]


def _between(values: Array, ends: Sequence[float]) -> Array:
    return np.asarray((values >= min(ends)) & (values <= max(ends)))


def ranked(scores: Array, stderr: Array | None, *, rows: ChartRows, colours: tuple[str, str]) -> RowChart:
    """All training rows by falling score. `colours` are those of positive and of negative scores."""
    rank = np.empty(len(scores))
    rank[np.argsort(-scores, kind="stable")] = np.arange(1, len(scores) + 1)
    figure = style.empty_figure("rank, from the highest score to the lowest", "score", height=300)
    figure.add_hline(0, line=style.GUIDE_LINE)
    if stderr is not None:
        drawn = thinned(rank, scores)
        bars = {"array": stderr[drawn], "color": style.NEUTRAL, "thickness": 0.7, "width": 0}
        figure.add_scatter(
            x=rank[drawn], y=scores[drawn], error_y=bars, mode="markers", marker_size=0.1, hoverinfo="skip", opacity=0.5
        )
    return scatter(figure, rank, scores, rows=rows, highlight=scores < 0, colours=colours)
