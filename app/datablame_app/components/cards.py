"""Rows that are a picture or a text, as cards. Everything from the user is escaped."""

from collections.abc import Callable, Hashable, Sequence
from html import escape
from typing import Any

import pandas as pd
import streamlit as st

from datablame import _service as service
from datablame_app import state
from datablame_app.charts import style
from datablame_app.components import text

_OTHER_CELLS = 5
_CHARACTERS = 400


def show(
    table: pd.DataFrame,
    texts: Sequence[Hashable],
    findings: Sequence[Hashable],
    lead: str | None,
    key: str,
    on_pick: Callable[[int], None] | None,
) -> None:
    """`findings` are our own columns."""
    picture = service.picture_column(table)
    label = state.label() if state.label() in table else next(name for name in table if name != picture)
    label = f"{label} (data)" if f"{label} (data)" in table else label
    findings = [name for name in findings if name != label]
    others = [name for name in table.columns if name not in (label, *findings, *texts, picture)]
    kind, made = "texts" if picture is None else "pictures", []
    for position, (row_id, row) in enumerate(zip(table.index, table.to_dict("records"), strict=True)):
        is_lead = lead is not None and position == 0
        facts = [
            _finding(str(name), row[name])
            for name in findings
            if not pd.isna(row[name]) and (name != "suggested" or row[name] != row[label])
        ]
        facts += [
            f"<span>{escape(str(name))}: {escape(text.cell(row[name]))}</span>"
            for name in others[:_OTHER_CELLS]
            if picture is None and not pd.isna(row[name])
        ]
        name = escape(str(lead if is_lead else row_id))
        short = name.rpartition("/")[2] if picture is not None or is_lead else f"row {name}"
        heading = f'<b>{escape(text.cell(row[label]))}</b>{"".join(facts)}<small title="{name}">{short}</small>'
        image = (
            ""
            if picture is None or not isinstance(row[picture], bytes)
            else f'<img alt="{name}" src="{service.picture_address(row[picture], 384 if is_lead else 192)}">'
        )
        body = "".join(
            f"<p>{escape(_shortened(row[name], _CHARACTERS * (10 if is_lead else 1)))}</p>" for name in texts
        )
        made.append(f'<figure class="card{" lead" * is_lead}">{image}<figcaption>{heading}</figcaption>{body}</figure>')
    if on_pick is None:
        st.html(f'<div class="cards {kind}">{"".join(made)}</div>')
        return
    with st.container(horizontal=picture is not None, gap="xsmall"):
        for position, card in enumerate(made):
            # The style sheet stretches the button over its card.
            with st.container(key=f"pick {key} {position}", width=112 if picture is not None else "stretch", gap=None):
                st.html(f'<div class="cards {kind} compact">{card}</div>')
                st.button(
                    f"Choose row {text.literal(table.index[position])}",
                    key=f"choose {key} {position}",
                    on_click=on_pick,
                    args=(position,),
                )


def _finding(name: str, value: Any) -> str:
    if name == "score":
        return (
            f'<span style="color:{style.HELPFUL if value > 0 else style.HARMFUL};font-weight:600">{value:+.3g}</span>'
        )
    if name in ("predicted", "suggested"):
        return f'<span title="{name}">→ {escape(text.cell(value))}</span>'
    if name in ("confidence", "chance wrong"):
        return f"<span>{text.chance(value)} {'sure' if name == 'confidence' else 'wrong'}</span>"
    if name == "self-influence":
        return f'<span title="{name}" style="color:{style.ACCENT};font-weight:600">{value:.3g}</span>'
    return "" if name == "flagged" else f"<span>{escape(name.replace('cooks_', ''))} {escape(text.cell(value))}</span>"


def _shortened(cell: object, most: int) -> str:
    words = "" if pd.isna(cell) else str(cell)
    return words if len(words) <= most else f"{words[:most]}…"
