"""A few scored rows as plain HTML, which is drawn far sooner than a grid. Everything from the user is escaped."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from datablame.plots import style
from datablame_app.components.shared import text

_MAX_CHARACTERS = 40


def show(table: pd.DataFrame, *, alt: str, first_row_name: str | None) -> None:
    """The first column is the score. With `first_row_name`, that row is set apart, and cells equal to it are marked."""
    lines = [[_spelling(value) for value in row] for row in table.itertuples(index=False, name=None)]
    names = list(map(str, table.index))
    lead = None if first_row_name is None else lines[0]
    body = []
    for name, score, line in zip(names, table.iloc[:, 0], lines, strict=True):
        if line is lead:
            body.append(f'<tr class="lead">{_cell(str(first_row_name), "th")}{"".join(map(_cell, line))}</tr>')
            continue
        colour = style.HELPFUL if score > 0 else style.HARMFUL
        cells = [
            _cell(words, is_marked=lead is not None and words != "" and words == lead[column])
            for column, words in enumerate(line[1:], 1)
        ]
        body.append(f'<tr>{_cell(name, "th")}<td><b style="color:{colour}">{score:+.3g}</b></td>{"".join(cells)}</tr>')
    head = "".join(_cell(str(name), "th") for name in ("row", *table.columns))
    st.html(
        f'<div class="scores" role="region" tabindex="0" aria-label="{escape(alt)}">'
        f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(body)}</tbody></table></div>"
    )


def _spelling(value: Any) -> str:
    return "" if np.ndim(value) == 0 and pd.isna(value) else text.cell(value)


def _cell(words: str, tag: str = "td", *, is_marked: bool = False) -> str:
    attributes = ' class="alike"' if is_marked else ""
    if len(words) > _MAX_CHARACTERS:
        attributes += f' title="{escape(words)}"'
    return f"<{tag}{attributes}>{escape(text.short(words, _MAX_CHARACTERS))}</{tag}>"
