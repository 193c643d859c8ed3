"""The rows with the strongest scores, as a bar each. A row is shown as itself, across the axis from its bar."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from datablame import wording
from datablame.plots import style
from datablame.plots.row_scatter import tooltips
from datablame.plots.style import Array, Figure

_LINE_HEIGHT = 25
_PICTURE_HEIGHT = 42
_PICTURE_WIDTH = 0.2
"""As a share of the longest bar."""
_HOLDS_ITS_VALUE = 0.4
"""A bar of this share of the longest has room for its value inside, and a shorter one has room beside it."""
_MAX_CHARACTERS = 44
_TINT = "rgba(116, 102, 227, 0.18)"
_CLEAR = "rgba(0, 0, 0, 0)"


def bars(
    rows: pd.DataFrame,
    scores: Array,
    *,
    positions: Array,
    pictures: Sequence[str | None],
    title: str,
    sides: tuple[str, str] | None = None,
    marked: Hashable | None = None,
    positive_harms: bool = False,
) -> Figure:
    """`rows` has the label first, and `pictures` are their addresses. A click gives one of the `positions`.

    `sides` name what a negative and a positive score mean. `marked` is the id of a row to highlight.
    """
    lines = np.arange(len(rows))
    has_pictures = any(pictures)
    longest = float(np.abs(scores).max(initial=0)) or 1.0
    is_positive = scores > 0
    away_from_bar = np.where(is_positive, -longest, longest)
    colours = np.where(is_positive != positive_harms, style.HELPFUL if sides else style.ACCENT, style.HARMFUL)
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
        else [_side(f"← {sides[0]}", -1, positive_harms), _side(f"{sides[1]} →", 1, positive_harms)],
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
        width=0.5 if has_pictures else 0.72,
        orientation="h",
        marker={"color": colours, "line_width": 0},
        text=[wording.signed(score) if sides else wording.figure(score) for score in scores],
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
        text=[_description(*row, has_picture=has_pictures) for row in rows.itertuples(name=None)],
        textposition=np.where(is_positive, "middle left", "middle right").tolist(),
        textfont={"size": 12},
        hoverinfo="skip",
    )


def _description(row_id: Hashable, label: object, *cells: object, has_picture: bool) -> str:
    """The label, the id, and as many cells as fit."""
    if has_picture:
        return f"<b>{style.escaped(label, 28)}</b><br>{style.escaped(row_id, 32)}"
    name = f"row {style.shortened(row_id, 16)}"
    is_sentence = len(str(label).split()) > 2  # A language model's label, which says more than its prompt.
    label_length = _MAX_CHARACTERS - len(name) if is_sentence else 20
    room = _MAX_CHARACTERS - len(name) - len(style.shortened(label, label_length))
    rest = ", ".join(" ".join(style.shortened(cell, 200).split()) for cell in cells[:12] if not pd.isna(cell))
    if len(rest) > room:
        rest = f"{rest[: max(room - 1, 0)].rstrip(', ')}…"
    return f"{style.escaped(name)} · <b>{style.escaped(label, label_length)}</b>  {style.escaped(rest, 200)}"


def _side(words: str, sign: int, positive_harms: bool) -> dict[str, object]:
    return {
        "text": f"<b>{words}</b>",
        "x": 0,
        "xshift": 6 * sign,
        "xanchor": "left" if sign > 0 else "right",
        "y": 1,
        "yref": "paper",
        "yanchor": "bottom",
        "showarrow": False,
        "font": {"color": style.HELPFUL if (sign > 0) != positive_harms else style.HARMFUL, "size": 13},
    }


def _picture(address: str, line: int, *, towards: float) -> dict[str, object]:
    return {
        "source": address,
        "xref": "x",
        "yref": "y",
        "x": 0.02 * towards,
        "y": line,
        "sizex": (_PICTURE_WIDTH - 0.03) * abs(towards),
        "sizey": 0.92,
        "xanchor": "left" if towards > 0 else "right",
        "yanchor": "middle",
    }
