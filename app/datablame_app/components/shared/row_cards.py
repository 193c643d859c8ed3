"""Rows that are a picture or a text, as cards. Everything from the user is escaped."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import pandas as pd
import streamlit as st

from datablame import wording
from datablame.plots import style
from datablame.row_display import picture_address, picture_column
from datablame_app.components.shared import text

_MAX_OTHER_CELLS = 5
_MAX_CHARACTERS = 400
_MAX_LEAD_CHARACTERS = 4000
_MAX_FILE_NAME = 15


@dataclass(frozen=True, kw_only=True)
class CardLayout:
    """Which column of a table goes where on its cards."""

    label: Hashable
    picture: Hashable | None
    texts: Sequence[Hashable]
    findings: Sequence[Hashable]
    others: Sequence[Hashable]

    @classmethod
    def of(
        cls, table: pd.DataFrame, *, label: Hashable, texts: Sequence[Hashable], findings: Sequence[Hashable]
    ) -> "CardLayout":
        picture = picture_column(table)
        if label not in table:
            label = next(name for name in table if name != picture)
        if f"{label} (data)" in table:
            label = f"{label} (data)"
        findings = [name for name in table if name in findings and name != label]
        others = []
        if picture is None:
            others = [name for name in table if name not in (label, *findings, *texts)]
        return cls(label=label, picture=picture, texts=texts, findings=findings, others=others[:_MAX_OTHER_CELLS])


def show(
    table: pd.DataFrame,
    layout: CardLayout,
    *,
    key: str,
    first_row_name: str | None,
    on_pick: Callable[[int], None] | None,
) -> None:
    cards = []
    for position, (row_id, row) in enumerate(zip(table.index, table.to_dict("records"), strict=True)):
        is_lead = first_row_name is not None and position == 0
        cards.append(_card(row, layout, name=str(first_row_name if is_lead else row_id), is_lead=is_lead))
    has_pictures = layout.picture is not None
    kind = "pictures" if has_pictures else "texts"
    if on_pick is None:
        st.html(f'<div class="cards {kind}">{"".join(cards)}</div>')
        return
    with st.container(horizontal=has_pictures, gap="xsmall"):
        for position, card in enumerate(cards):
            # The style sheet stretches the button over its card.
            with st.container(key=f"pick {key} {position}", width=112 if has_pictures else "stretch", gap=None):
                st.html(f'<div class="cards {kind} compact">{card}</div>')
                label = f"Choose row {text.literal(table.index[position])}"
                st.button(label, key=f"choose {key} {position}", on_click=on_pick, args=(position,))


def score(value: float) -> str:
    """HTML. The style sheet swaps the colours where a positive score does harm."""
    colour = f"var(--positive, {style.HELPFUL})" if value > 0 else f"var(--negative, {style.HARMFUL})"
    return f'<b style="color:{colour}">{wording.signed(value)}</b>'


def _card(row: Mapping[Hashable, Any], layout: CardLayout, *, name: str, is_lead: bool) -> str:
    short_name = f"row {text.short(name, 40)}"
    if layout.picture is not None or is_lead:
        short_name = text.short(name.rpartition("/")[2], _MAX_FILE_NAME)
    name = escape(name)
    caption = f"<b>{escape(text.short(row[layout.label]))}</b>"
    for column in layout.findings:
        if not pd.isna(row[column]) and (column != "suggested" or row[column] != row[layout.label]):
            caption += _finding(str(column), row[column])
    for column in layout.others:
        if not pd.isna(row[column]):
            caption += f"<span>{escape(str(column))}: {escape(text.short(row[column]))}</span>"
    caption += f'<small title="{name}">{escape(short_name)}</small>'

    image = ""
    if layout.picture is not None and isinstance(row[layout.picture], bytes):
        image = f'<img alt="{name}" src="{picture_address(row[layout.picture], 384 if is_lead else 192)}">'
    max_characters = _MAX_LEAD_CHARACTERS if is_lead else _MAX_CHARACTERS
    body = "".join(_paragraph(row[column], max_characters) for column in layout.texts)
    css_class = "card lead" if is_lead else "card"
    return f'<figure class="{css_class}">{image}<figcaption>{caption}</figcaption>{body}</figure>'


def _finding(name: str, value: Any) -> str:
    match name:
        case "score":
            return score(value)
        case "self-influence":
            return f'<span title="{name}" style="color:{style.ACCENT};font-weight:600">{wording.figure(value)}</span>'
        case "predicted" | "suggested":
            return f'<span title="{name}">→ {escape(text.short(value))}</span>'
        case "confidence":
            return f"<span>{text.chance(value)} sure</span>"
        case "chance wrong":
            return f"<span>{text.chance(value)} wrong</span>"
        case "decision":
            return f'<span title="{escape(value)}" style="color:{style.ACCENT};font-weight:600">{escape(value)}</span>'
        case "flagged":
            return ""
    return f"<span>{escape(name.removeprefix('cooks_'))} {escape(text.short(value))}</span>"


def _paragraph(cell: object, max_characters: int) -> str:
    """A long text shows its start, and opens on a click."""
    words = "" if pd.isna(cell) else str(cell)
    if len(words) <= max_characters:
        return f"<p>{escape(words)}</p>"
    return f"<details><summary><p>{escape(words[:max_characters])}…</p></summary><p>{escape(words)}</p></details>"
