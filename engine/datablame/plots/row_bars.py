"""The rows with the strongest scores, as a bar each. A row is shown as itself, across the axis from its bar."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy.special import xlogy

from datablame import wording
from datablame.plots import style
from datablame.plots.row_scatter import RowLookup, tooltips
from datablame.plots.style import Array, Figure
from datablame.row_display import cell_text, picture_address, picture_column, without_pictures

_LINE_HEIGHT = 32
_PICTURE_HEIGHT = 42
_PICTURE_WIDTH = 0.24
"""As a share of the longest bar."""
_HOLDS_ITS_VALUE = 0.4
"""A bar of this share of the longest has room for its value inside, and a shorter one has room beside it."""
_MAX_CHARACTERS = 42
"""What fits beside a bar on a phone."""
_STRONGEST_ROWS, _USUAL_ROWS = 100, 1000
"""The samples that p and q are taken from. They give shares to a few points, within a click's time."""
_MAX_COLUMNS = 200
_MINOR = 0.2
"""A cell that tells less than this share of what the best one tells is left out, as it is mostly chance."""
_CLOSE = 0.05
"""Two numbers are alike if at most this share of the rows lie between them."""
_TINT = "rgba(116, 102, 227, 0.18)"
_CLEAR = "rgba(0, 0, 0, 0)"


def bars(
    lookup: RowLookup,
    all_scores: Array,
    positions: Array,
    *,
    title: str,
    sides: tuple[str, str] | None = None,
    marked: Hashable | None = None,
    positive_harms: bool = False,
) -> Figure:
    """A bar for each of the `positions`, which a click gives. `lookup` gives rows with the label first.

    `sides` name what a negative and a positive score mean. `marked` is the id of a row to highlight.
    """
    rows, scores, lines = lookup(positions), all_scores[positions], np.arange(len(positions))
    column = picture_column(rows)
    has_pictures = column is not None
    pictures = [picture_address(file, 96) if isinstance(file, bytes) else "" for file in rows.get(column, ())]
    rows = without_pictures(rows)
    if has_pictures:
        texts = [f"<b>{style.escaped(row[1], 28)}</b><br>{style.escaped(row[0], 32)}" for row in rows.itertuples()]
    else:
        texts = list(map(_description, rows.index, rows.iloc[:, 0], _telling_cells(lookup, all_scores, positions)))
    longest = float(np.abs(scores).max(initial=0)) or 1.0
    is_positive = scores > 0
    away_from_bar = np.where(is_positive, -longest, longest)
    positive, negative = style.by_sign(positive_harms) if sides else (style.ACCENT, style.ACCENT)
    figure = style.empty_figure(
        height=62 + (_PICTURE_HEIGHT if has_pictures else _LINE_HEIGHT) * max(len(rows), 4),
        barmode="overlay",
        margin={"l": 0, "r": 0, "t": 24 if sides else 10, "b": 30},
        xaxis={
            "title": {"text": title, "standoff": 6, "font": {"size": 12}},
            "range": [-1.01 * longest, 1.01 * longest],
            "showticklabels": False,
            "showgrid": False,
            "zeroline": True,
            "zerolinecolor": style.NEUTRAL,
            "fixedrange": True,
        },
        yaxis={"range": [max(len(rows), 4) - 0.5, -0.5], "visible": False, "fixedrange": True},
        annotations=[]
        if sides is None
        else [_side(f"← {sides[0]}", -1, negative), _side(f"{sides[1]} →", 1, positive)],
        images=[
            _picture(address, line, towards=away_from_bar[line]) for line, address in enumerate(pictures) if address
        ],
    )
    # An unseen bar across each line takes the click, however short the real one is.
    figure.add_bar(
        x=np.full(len(rows), 2 * longest),
        y=lines,
        base=-longest,
        width=1,
        orientation="h",
        marker={"color": [_TINT if row_id == marked else _CLEAR for row_id in rows.index.tolist()], "line_width": 0},
        customdata=positions[:, None].tolist(),
        hovertext=tooltips(rows),
        hoverinfo="text",
    )
    figure.add_bar(
        x=scores,
        y=lines,
        width=0.5 if has_pictures else 0.64,
        orientation="h",
        marker={"color": np.where(is_positive, positive, negative), "line_width": 0},
        text=list(map(wording.signed if sides else wording.score, scores)),
        textposition=np.where(np.abs(scores) > _HOLDS_ITS_VALUE * longest, "inside", "outside").tolist(),
        insidetextfont={"color": "white"},
        textangle=0,
        textfont={"size": 11},
        constraintext="none",
        cliponaxis=False,
        hoverinfo="skip",
    )
    return figure.add_scatter(
        x=away_from_bar * (_PICTURE_WIDTH if has_pictures else 0.02),
        y=lines,
        mode="text",
        text=texts,
        textposition=np.where(is_positive, "middle left", "middle right").tolist(),
        textfont={"size": 11.5},
        hoverinfo="skip",
    )


def _description(row_id: Hashable, label: object, cells: list[str]) -> str:
    """The id and the label, over as many of the cells as fit."""
    name, fitting = f"row {style.shortened(row_id, 16)}", cells[:1]
    for cell in cells[1:]:
        if len(", ".join([*fitting, cell])) > _MAX_CHARACTERS:
            break
        fitting.append(cell)
    first_line = f"{style.escaped(name)} · <b>{style.escaped(label, _MAX_CHARACTERS - len(name))}</b>"
    return f"{first_line}<br>{style.escaped(', '.join(fitting), _MAX_CHARACTERS)}"


def _telling_cells(lookup: RowLookup, scores: Array, positions: Array) -> list[list[str]]:
    """For each position, the cells that go with its score, the most telling first. A free text comes before them.

    A cell tells if it is common at the row's end of the ranking and rare elsewhere. That is p log(p / q), where p is
    the share of the strongest scores held by rows with a like cell, and q is such rows' share of all.
    """
    excess = np.nan_to_num(scores - np.nanmedian(scores))
    order = np.argsort(excess)
    count = int(np.clip(len(order) // 20, len(positions), max(_STRONGEST_ROWS, len(positions))))
    ends, usual = np.r_[order[:count], order[::-1][:count]], order[:: len(order) // _USUAL_ROWS + 1]
    table = lookup(np.r_[positions, ends, usual]).iloc[:, 1 : _MAX_COLUMNS + 1]
    weights = np.maximum(np.sign(excess[positions, None]) * excess[ends], 0)
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), np.finfo(float).tiny)

    telling, own = np.zeros((len(positions), table.shape[1])), table.iloc[: len(positions)].to_numpy(object)
    for number, (_, column) in enumerate(table.items()):
        is_ordered = column.dtype.kind in "iufmM"
        if is_ordered:
            keys = np.nan_to_num(column.rank(pct=True).to_numpy(float), nan=-1)
        else:
            keys = (column.astype(str) if column.dtype == object else column).array.factorize()[0]
        is_alike = np.abs(keys[: len(positions), None] - keys[len(positions) :]) < _CLOSE
        at_end = (is_alike[:, : len(ends)] * weights).sum(axis=1)
        overall = np.maximum(is_alike[:, len(ends) :].mean(axis=1), 1 / len(usual))
        telling[:, number] = xlogy(at_end, at_end / overall)
        if not is_ordered and len(np.unique(keys[-len(usual) :])) > len(usual) / 2:  # Names, ids or texts are all rare.
            is_text = sum(_spelling(cell).count(" ") for cell in own[:, number]) >= 4 * len(own)
            telling[:, number] = np.inf if is_text else -np.inf

    def words(line: int, number: int) -> str:
        cell = _spelling(own[line, number])
        if telling[line, number] < np.inf:
            return f"{style.shortened(table.columns[number], 22)}: {cell}"
        return cell if len(cell) <= _MAX_CHARACTERS else f"{cell[: _MAX_CHARACTERS - 1]}…"

    ranked = np.argsort(-telling, axis=1, kind="stable")
    counts = np.maximum((telling > _MINOR * telling.max(axis=1, initial=0, keepdims=True)).sum(axis=1), 1)
    return [[words(line, number) for number in ranked[line, : counts[line]]] for line in range(len(positions))]


def _spelling(cell: Any) -> str:
    return " ".join(cell_text(cell, "empty").split())


def _side(words: str, sign: int, colour: str) -> dict[str, object]:
    return {
        "text": f"<b>{words}</b>",
        "x": 0,
        "xshift": 6 * sign,
        "xanchor": "left" if sign > 0 else "right",
        "y": 1,
        "yref": "paper",
        "yanchor": "bottom",
        "showarrow": False,
        "font": {"color": colour, "size": 13},
    }


def _picture(address: str, line: int, *, towards: float) -> dict[str, object]:
    return {
        "source": address,
        "xref": "x",
        "yref": "y",
        "x": 0.02 * towards,
        "y": line,
        "sizex": (_PICTURE_WIDTH - 0.05) * abs(towards),
        "sizey": 0.92,
        "xanchor": "left" if towards > 0 else "right",
        "yanchor": "middle",
    }
