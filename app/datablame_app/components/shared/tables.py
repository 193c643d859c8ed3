"""Rows as themselves, and their download."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from datablame._service import table_file
from datablame.pandas_versions import TEXT
from datablame.plots.row_scatter import RowLookup
from datablame.plots.style import Array
from datablame.row_display import picture_column
from datablame_app import access_token, view_state
from datablame_app.components.shared import row_cards, text, url_choice

About = Mapping[str, str] | None
"""What a download says about itself, by column."""

MAX_SHOWN_ROWS = 1000
MAX_SHOWN_COLUMNS = 60
_FINDINGS = (
    "score",
    "±",
    "self-influence",
    "loss",
    "predicted",
    "cooks_distance",
    "leverage",
    "residual",
    "chance wrong",
    "surprise",
    "consensus",
    "harm",
    "suggested",
    "in top ten",
    "before",
    "after",
    "flagged",
)
"""The columns that datablame adds, which come before the data's."""
_CARD_FINDINGS = (*_FINDINGS, "confidence", "set", "conflict", "test_row", "decision")


def show(
    table: pd.DataFrame,
    *,
    key: str,
    alt: str,
    visible: int = 10,
    first_row_name: str | None = None,
    is_top: bool = False,
    on_pick: Callable[[int], None] | None = None,
    is_preview: bool = False,
    as_cards: bool = False,
) -> None:
    """A grid, or cards for texts and pictures and with `as_cards`.

    `is_top` is for the few rows at one end of a ranking, of which `first_row_name` sets the first apart. `on_pick`
    gets the position in the table of a clicked row. A preview is of a file, and owes nothing to the open study.
    """
    texts = [] if is_preview else _text_columns(table)
    our_columns = [] if is_preview else _our_columns(table)
    if as_cards or texts or picture_column(table) is not None:
        label = None if is_preview else view_state.open_study().data.label
        layout = row_cards.CardLayout.of(
            table, label=label, texts=texts, findings=[name for name in our_columns if name in _CARD_FINDINGS]
        )
        row_cards.show(table, layout, key=key, first_row_name=first_row_name, on_pick=on_pick)
        return
    if is_top:
        _show_as_html(table.iloc[:, :MAX_SHOWN_COLUMNS], alt=alt, first_row_name=first_row_name)
        return

    def handle_click() -> None:
        if on_pick is not None and (cells := view_state.widget_value(key).selection.cells):
            on_pick(cells[0][0])

    shown = _displayable(table.iloc[:MAX_SHOWN_ROWS, :MAX_SHOWN_COLUMNS])
    st.dataframe(
        shown,
        key=key,
        alt=alt,
        column_config=_column_config(shown, our_columns, index_name=table.index.name),
        row_height=30,
        height=38 + 30 * max(min(visible, len(shown)), 1),
        placeholder="",
        on_select="ignore" if on_pick is None else handle_click,
        selection_mode="single-cell",
    )


def download(
    make_table: Callable[[], pd.DataFrame],
    *,
    name: str,
    warnings: Sequence[str] = (),
    about: About = None,
    label: str = "Download",
) -> None:
    """A button for `<name>.csv`. The file is only made on a click."""
    options = {"mime": "text/csv", "key": f"download {name}", "type": "tertiary", "icon": ":material/download:"}
    download_button(label, lambda: table_file(make_table(), warnings, about=about), f"{name}.csv", **options)


def download_button(label: str, content: Callable[[], bytes | str], file_name: str, **options: Any) -> None:
    """Every download goes through here, since a shared server sends only those that name their visitor."""
    name = access_token.download_name(file_name, view_state.owner())
    st.download_button(label, content, name, on_click="ignore", **options)


def heading(
    title: str, make_table: Callable[[], pd.DataFrame], *, name: str, warnings: Sequence[str] = (), about: About = None
) -> None:
    """A heading, in Markdown, with a download beside it."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(title, anchor=False, width="content")
        download(make_table, name=name, warnings=warnings, about=about)


def titled(title: str, table: pd.DataFrame, *, name: str, warnings: Sequence[str] = (), **options: Any) -> None:
    """A whole table under a heading. `options` are those of `show`."""
    paged(title, np.arange(len(table)), table.take, name=name, warnings=warnings, **options)


def paged(
    title: str,
    positions: Array,
    rows: RowLookup,
    *,
    name: str,
    warnings: Sequence[str] = (),
    about: About = None,
    **options: Any,
) -> None:
    """`pages`, under a heading."""
    heading(title, lambda: rows(positions), name=name, warnings=warnings, about=about)
    pages(positions, rows, key=name, alt=name.replace("-", " "), **options)


def pages(
    positions: Array,
    rows: RowLookup,
    *,
    key: str,
    visible: int = 10,
    on_pick: Callable[[int], None] | None = None,
    **options: Any,
) -> None:
    """Only the rows of one page are looked up. `on_pick` gets one of the `positions`."""
    body = st.container()
    page_size = MAX_SHOWN_ROWS if options.get("first_row_name") else _page_size(rows(positions[:1]), visible)
    start = 0
    if len(positions) > page_size:
        with st.container(horizontal=True, vertical_alignment="center"):
            page_count = math.ceil(len(positions) / page_size)
            page = url_choice.page(page_count, name=f"{key.partition(' ')[0]}.page", of=f"{key} {len(positions)}")
            start = (page - 1) * page_size
            st.caption(f"Rows {start + 1:,} to {min(start + page_size, len(positions)):,} of {len(positions):,}")
    on_page = positions[start : start + page_size]
    if on_pick is not None:
        options["on_pick"] = lambda line: on_pick(int(on_page[line]))
    with body:
        show(rows(on_page), key=f"{key} {start}", visible=visible, **options)


def _page_size(table: pd.DataFrame, visible: int) -> int:
    if picture_column(table) is not None:
        return 2 * visible
    return visible if _text_columns(table) else MAX_SHOWN_ROWS


def _text_columns(table: pd.DataFrame) -> list[Hashable]:
    media = view_state.open_study().data.media
    return [name for name, medium in media.items() if medium == "text" and name in table]


def _our_columns(table: pd.DataFrame) -> list[Hashable]:
    """Those that are not the user's. Where both have a name, the user's column has the suffix (data)."""
    users = view_state.open_study().data.train.table.columns
    return [name for name in table if name not in users or f"{name} (data)" in table]


def _column_config(table: pd.DataFrame, our_columns: Sequence[Hashable], *, index_name: Hashable) -> dict[str, Any]:
    index_title = str(index_name) if index_name in ("column", "method", "annotator") else "row"
    config: dict[str, Any] = {"_index": st.column_config.Column(index_title, pinned=True)}
    for name in (*_FINDINGS, "confidence"):
        if name not in our_columns or name not in table or table[name].dtype.kind != "f":
            continue
        if name in ("chance wrong", "surprise", "in top ten"):
            config[name] = st.column_config.ProgressColumn(format="percent", min_value=0, max_value=1, width=130)
        else:
            digits = ",.0f" if table[name].abs().max() >= 1000 else ".3g"  # Beyond that, %g turns to exponents.
            config[name] = st.column_config.NumberColumn(format=f"%{'+' * (name == 'score')}{digits}")
    return config


def _displayable(table: pd.DataFrame) -> pd.DataFrame:
    """Arrow wants one type in a column, and a check box would hide the spelling of True and False."""
    shown = table.astype({name: TEXT for name, dtype in table.dtypes.items() if dtype.kind in "Ob"})
    shown.attrs = {}
    ids = table.index.to_flat_index()
    return shown.rename(columns=str).set_axis(ids if ids.dtype.kind in "iu" else ids.map(str))


# A few scored rows as plain HTML, which is drawn far sooner than a grid. Everything from the user is escaped.


_MAX_CHARACTERS = 40


def _show_as_html(table: pd.DataFrame, *, alt: str, first_row_name: str | None) -> None:
    """The first column is the score. With `first_row_name`, that row is set apart, and cells equal to it are marked."""
    lines = [[_spelling(value) for value in row] for row in table.itertuples(index=False, name=None)]
    names = list(map(str, table.index))
    lead = None if first_row_name is None else lines[0]
    body = []
    for name, score, line in zip(names, table.iloc[:, 0], lines, strict=True):
        if line is lead:
            body.append(f'<tr class="lead">{_cell(str(first_row_name), "th")}{"".join(map(_cell, line))}</tr>')
            continue
        cells = [
            _cell(words, is_marked=lead is not None and words != "" and words == lead[column])
            for column, words in enumerate(line[1:], 1)
        ]
        body.append(f"<tr>{_cell(name, 'th')}<td>{row_cards.score(score)}</td>{''.join(cells)}</tr>")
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
