"""Rows as themselves, and their download."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import pandas as pd
import streamlit as st

from datablame._service import table_file
from datablame.pandas_versions import TEXT
from datablame.plots.row_scatter import RowLookup
from datablame.plots.style import Array
from datablame.row_display import picture_column
from datablame_app import access_token, view_state
from datablame_app.components.shared import row_cards, url_choice
from datablame_app.components.shared.row_cards import CardLayout, OnPick, Target

About = Mapping[str, str] | None
"""What a download says about itself, by column."""

MAX_SHOWN_ROWS = 1000
MAX_SHOWN_COLUMNS = 60
_FINDINGS = (
    "error change",
    "score",
    "±",
    "self-influence",
    "loss",
    "error",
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
_SCORES = ("score", "±", "self-influence", "harm")
"""For numbers these are in the label's square, and may run to a dozen digits."""
_CARD_FINDINGS = (*_FINDINGS, "confidence", "set", "conflict", "test_row", "decision", "change", "edit", "set by")


def show(
    table: pd.DataFrame,
    *,
    key: str,
    alt: str,
    visible: int = 10,
    on_pick: OnPick = None,
    is_preview: bool = False,
    as_cards: bool = False,
) -> None:
    """A grid, or cards for texts and pictures and with `as_cards`.

    `on_pick` gets a position in the table. A preview is of a file, and owes nothing to the open study.
    """
    if as_cards or picture_column(table) is not None or (not is_preview and _text_columns(table)):
        layout = CardLayout.of(table, label=None, texts=[], findings=[]) if is_preview else _card_layout(table)
        row_cards.show_cards(table, layout, key=key, on_pick=on_pick, is_compact=on_pick is not None)
        return
    shown = _displayable(table.iloc[:MAX_SHOWN_ROWS, :MAX_SHOWN_COLUMNS])
    st.dataframe(
        shown,
        alt=alt,
        column_config=_column_config(shown, [] if is_preview else _our_columns(table), index_name=table.index.name),
        row_height=30,
        height=38 + 30 * max(min(visible, len(shown)), 1),
        placeholder="",
        **({"key": key} if on_pick is None else view_state.bound_grid(key, on_pick)),
    )


def show_scored(table: pd.DataFrame, *, key: str, alt: str, on_pick: OnPick, target: Target) -> None:
    """A few rows, whose first column is the score."""
    if picture_column(table) is not None or _text_columns(table):
        row_cards.show_cards(table, _card_layout(table), key=key, on_pick=on_pick, target=target, is_compact=False)
    else:
        row_cards.show_table(table.iloc[:, :MAX_SHOWN_COLUMNS], key=key, alt=alt, on_pick=on_pick, target=target)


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
    on_pick: OnPick = None,
    **options: Any,
) -> None:
    """Only the rows of one page are looked up. `on_pick` gets one of the `positions`."""
    body = st.container()
    page_size = _page_size(rows(positions[:1]), visible)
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


def _card_layout(table: pd.DataFrame) -> CardLayout:
    findings = [name for name in _our_columns(table) if name in _CARD_FINDINGS]
    return CardLayout.of(table, label=view_state.open_study().data.label, texts=_text_columns(table), findings=findings)


def _text_columns(table: pd.DataFrame) -> list[Hashable]:
    return view_state.open_study().text_columns(table)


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
            continue
        largest = table[name].abs().max()
        digits, width = (",.0f", 125) if largest >= 999.5 else (".3g", None)  # %g would turn to exponents.
        is_square = name in _SCORES and largest >= 1e6
        config[name] = st.column_config.NumberColumn(
            "Cook's distance" if name == "cooks_distance" else None,
            format="compact" if is_square else f"%{'+' if name == 'score' else ''}{digits}",
            width=width,
        )
    return config


def _displayable(table: pd.DataFrame) -> pd.DataFrame:
    """Arrow wants one type in a column, and a check box would hide the spelling of True and False."""
    mixed = {name: TEXT for name, dtype in table.dtypes.items() if dtype.kind in "Ob" and dtype != TEXT}
    shown = table.astype(mixed) if mixed else table
    ids = table.index.to_flat_index()
    return shown.rename(columns=str).set_axis(ids if ids.dtype.kind in "iu" else ids.map(str))
