"""Rows as themselves, and their download."""

from collections.abc import Callable, Hashable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from datablame import _service as service
from datablame_app import state
from datablame_app.charts import style
from datablame_app.charts.points import Array, RowLookup
from datablame_app.components import cards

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
    "harm",
    "suggested",
    "in top ten",
    "before",
    "after",
    "flagged",
)
"""Our own columns, which come before the data's."""


def show(
    table: pd.DataFrame,
    key: str,
    alt: str,
    *,
    visible: int = 10,
    lead: str | None = None,
    on_pick: Callable[[int], None] | None = None,
) -> None:
    """`lead` sets the first row apart under that name. `on_pick` gets the place in the table of a clicked row."""
    if _as_cards(table):
        ours = [name for name in table.columns if name in (*_FINDINGS, "confidence", "set", "conflict", "test_row")]
        cards.show(table, _texts(table), ours, lead, key, on_pick)
        return
    shown = _displayable(table.iloc[:MAX_SHOWN_ROWS, :MAX_SHOWN_COLUMNS])
    config: dict[str, Any] = {
        name: st.column_config.NumberColumn(format="%.3g")
        for name in takewhile(_FINDINGS.__contains__, shown.columns)
        if shown[name].dtype.kind == "f"
    }
    if on_pick is not None and "confidence" in shown and shown["confidence"].dtype.kind == "f":
        config |= {
            "confidence": st.column_config.NumberColumn(format="%.2f"),
            "loss": st.column_config.NumberColumn(format="%.3g"),
        }
    for name in config.keys() & {"chance wrong", "in top ten"}:
        config[name] = st.column_config.ProgressColumn(format="percent", min_value=0, max_value=1, width=130)
    config["_index"] = st.column_config.Column(
        table.index.name if table.index.name in ("column", "method") else "row", pinned=True
    )

    def picked() -> None:
        if on_pick is not None and (cells := state.widget(key).selection.cells):
            on_pick(cells[0][0])

    st.dataframe(
        _coloured(shown, bool(table.attrs.get("signed")), lead) if table.attrs.get("signed") or lead else shown,
        key=key,
        alt=alt,
        column_config=config,
        row_height=30,
        height=38 + 30 * max(min(visible, len(shown)), 1),
        placeholder="",
        on_select="ignore" if on_pick is None else picked,
        selection_mode="single-cell",
    )


def download(
    table: Callable[[], pd.DataFrame], name: str, warnings: Sequence[str] = (), label: str = "Download"
) -> None:
    """The file is only made on a click."""
    st.download_button(
        label,
        lambda: service.to_csv(table(), warnings),
        f"{name}.csv",
        "text/csv",
        key=f"download {name}",
        on_click="ignore",
        type="tertiary",
        icon=":material/download:",
    )


def heading(title: str, table: Callable[[], pd.DataFrame], name: str, warnings: Sequence[str] = ()) -> None:
    """A heading, in Markdown, with a download beside it."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(title, anchor=False, width="content")
        download(table, name, warnings)


def titled(title: str, table: pd.DataFrame, name: str, warnings: Sequence[str] = (), **options: Any) -> None:
    paged(title, np.arange(len(table)), table.take, name, warnings, **options)


def paged(
    title: str,
    positions: Array,
    rows: RowLookup,
    name: str,
    warnings: Sequence[str] = (),
    on_pick: Callable[[int], None] | None = None,
    **options: Any,
) -> None:
    """Only the rows of one page are looked up. `on_pick` gets one of the `places`."""
    heading(title, lambda: rows(positions), name, warnings)
    pages(positions, rows, name, name.replace("-", " "), on_pick, **options)


def pages(
    positions: Array, rows: RowLookup, key: str, alt: str, on_pick: Callable[[int], None] | None = None, **options: Any
) -> None:
    body, start, size, first = st.container(), 0, MAX_SHOWN_ROWS, rows(positions[:1])
    if _as_cards(first) and not options.get("lead"):
        size = options.get("visible", 10) * (1 if service.picture_column(first) is None else 2)
    if len(positions) > size:
        with st.container(horizontal=True, vertical_alignment="center"):
            start = size * (
                st.pagination(-(-len(positions) // size), key=f"{key} page of {len(positions)}", max_visible_pages=5)
                - 1
            )
            st.caption(f"Rows {start + 1:,} to {min(start + size, len(positions)):,} of {len(positions):,}")
    here = positions[start : start + size]
    with body:
        show(rows(here), f"{key} {start}", alt, on_pick=on_pick and (lambda row: on_pick(int(here[row]))), **options)


def _texts(table: pd.DataFrame) -> list[Hashable]:
    return [name for name in state.text_columns() if name in table]


def _as_cards(table: pd.DataFrame) -> bool:
    return bool(_texts(table)) or service.picture_column(table) is not None


def _displayable(table: pd.DataFrame) -> pd.DataFrame:
    """Arrow wants one type in a column, and a check box would hide the spelling of True and False."""
    shown = table.astype({name: "str" for name, dtype in table.dtypes.items() if dtype.kind in "Ob"})
    shown.attrs = {}
    ids = table.index.to_flat_index()
    return shown.rename(columns=str).set_axis(ids if ids.dtype.kind in "iu" else ids.map(str))


def _coloured(table: pd.DataFrame, signed: bool, lead: str | None) -> Any:
    def colour(score: float) -> str:
        return f"color: {style.HELPFUL if score > 0 else style.HARMFUL}; font-weight: 600"

    if lead is not None:
        table = table.set_axis([lead, *(repr(one) if one == lead else str(one) for one in table.index[1:])])
    styled = table.style.format(
        lambda cell: (
            f"{round(cell, 4):.10g}"
            if isinstance(cell, float) and abs(cell) >= 0.01
            else f"{cell:.3g}"
            if isinstance(cell, float)
            else str(cell)
        ),
        na_rep="",
    )
    styled = styled.map(colour, subset=["score"]) if signed else styled
    tint = "background-color: rgba(116, 102, 227, 0.16)"
    return styled.map(lambda _: tint, subset=(table.index[:1], slice(None))) if lead else styled
