"""Rows as plain HTML, which is drawn far sooner than a grid: cards, or a table of a few. A user's text is escaped."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import pandas as pd
import streamlit as st

from datablame import wording
from datablame.plots import style
from datablame.row_display import cell_text, picture_address, picture_column
from datablame_app import view_state
from datablame_app.components.shared import text

OnPick = Callable[[int], None] | None
"""It gets the position of a clicked row."""
Target = dict[Hashable, Any] | None
"""By the table's columns, the cells of the row that the others are about. It is set apart before them."""

_CLICKS = """export default ({ data, parentElement, setTriggerValue }) => {
    const frame = parentElement.querySelector(".pickable");
    frame.innerHTML = data;
    frame.onclick = ({ target }) => {
        const line = target.closest("summary, [data-line]")?.dataset.line;
        if (line && getSelection().isCollapsed) setTriggerValue("line", line);
    };
}"""
_MAX_CELL_CHARACTERS = 40
_MAX_OTHER_CELLS = 5
_MAX_CHARACTERS = 400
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


def show_cards(
    table: pd.DataFrame, layout: CardLayout, *, key: str, on_pick: OnPick, target: Target = None, is_compact: bool
) -> None:
    """A compact card shows one line of its text."""
    cards = []
    if target is not None:
        lead = _card(dict.fromkeys(table) | target, layout, "<small>target</small>")
        cards.append(f'<figure class="card lead">{lead}</figure>')
    for line, (row_id, row) in enumerate(zip(table.index, table.to_dict("records"), strict=True)):
        name = f"row {text.short(row_id, 40)}"
        if layout.picture is not None:
            name = text.short(str(row_id).rpartition("/")[2], _MAX_FILE_NAME)
        small = f'<small title="{escape(str(row_id))}">{_name(name, row_id, on_pick)}</small>'
        cards.append(f'<figure class="card" data-line="{line}">{_card(row, layout, small)}</figure>')
    looks = ["cards", "texts" if layout.picture is None else "pictures", "compact" if is_compact else ""]
    _show(f'<div class="{" ".join(looks)}">{"".join(cards)}</div>', key, on_pick)


def show_table(table: pd.DataFrame, *, key: str, alt: str, on_pick: OnPick, target: Target) -> None:
    """The first column is the score. Cells that equal the target's are marked."""
    lead = [cell_text((target or {}).get(name)) for name in table.columns[1:]]
    body = [f'<tr class="lead"><th>target</th><td></td>{"".join(map(_cell, lead))}</tr>'] if target else []
    for line, (row_id, (score, *values)) in enumerate(zip(table.index, table.to_numpy(object), strict=True)):
        cells = map(cell_text, values)
        name = _name(text.short(row_id, _MAX_CELL_CHARACTERS), row_id, on_pick)
        marked = (_cell(words, is_marked=words == other != "") for words, other in zip(cells, lead, strict=True))
        body.append(f'<tr data-line="{line}"><th>{name}</th><td>{_score(score)}</td>{"".join(marked)}</tr>')
    head = "".join(_cell(str(name), "th") for name in ("row", *table.columns))
    grid = f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(body)}</tbody></table>"
    _show(f'<div class="scores" role="region" tabindex="0" aria-label="{escape(alt)}">{grid}</div>', key, on_pick)


def _show(html: str, key: str, on_pick: OnPick) -> None:
    if on_pick is None:
        st.html(html)
        return

    def handle_click() -> None:
        if (line := view_state.widget_value(key)["line"]) is not None:
            on_pick(int(line))

    rows = st.components.v2.component("rows", html='<div class="pickable"></div>', js=_CLICKS, isolate_styles=False)
    rows(key=key, data=html, on_line_change=handle_click)


def _name(name: str, row_id: Hashable, on_pick: OnPick) -> str:
    """A click anywhere on a row picks it, and a keyboard needs a button."""
    if on_pick is None:
        return escape(name)
    return f'<button type="button" aria-label="Choose row {escape(str(row_id))}">{escape(name)}</button>'


def _cell(words: str, tag: str = "td", *, is_marked: bool = False) -> str:
    attributes = ' class="alike"' if is_marked else ""
    if len(words) > _MAX_CELL_CHARACTERS:
        attributes += f' title="{escape(words)}"'
    return f"<{tag}{attributes}>{escape(text.short(words, _MAX_CELL_CHARACTERS))}</{tag}>"


def _score(value: float) -> str:
    """The style sheet swaps the colours where a positive score does harm."""
    colour = f"var(--positive, {style.HELPFUL})" if value > 0 else f"var(--negative, {style.HARMFUL})"
    return f'<b style="color:{colour}">{wording.signed(value)}</b>'


def _card(row: Mapping[Hashable, Any], layout: CardLayout, name: str) -> str:
    """`name` is HTML."""
    caption = f"<b>{escape(text.short(row[layout.label]))}</b>"
    for column in layout.findings:
        if not pd.isna(row[column]) and (column != "suggested" or row[column] != row[layout.label]):
            caption += _finding(str(column), row[column])
    for column in layout.others:
        if words := cell_text(row[column]):
            caption += f"<span>{escape(str(column))}: {escape(text.short(words))}</span>"
    image = ""
    if layout.picture is not None and isinstance(row[layout.picture], bytes):
        address = picture_address(row[layout.picture], 192)
        image = f'<img alt="{escape(text.short(row[layout.label]))}" src="{address}">'
    body = "".join(_paragraph(row[column]) for column in layout.texts)
    return f"{image}<figcaption>{caption}{name}</figcaption>{body}"


def _finding(name: str, value: Any) -> str:
    match name:
        case "score" | "error change":
            return _score(value)
        case "self-influence":
            return f'<span title="{name}" style="color:{style.ACCENT};font-weight:600">{wording.score(value)}</span>'
        case "predicted" | "suggested":
            return f'<span title="{name}">→ {escape(text.short(value))}</span>'
        case "confidence":
            return f"<span>{text.chance(value)} sure</span>"
        case "chance wrong":
            return f"<span>{text.chance(value)} wrong</span>"
        case "decision":
            return f'<span title="{escape(value)}" style="color:{style.ACCENT};font-weight:600">{escape(value)}</span>'
        case "change" | "edit":
            return f'<span title="{escape(str(value))}">{escape(text.short(value, _MAX_CHARACTERS))}</span>'
        case "flagged":
            return ""
    return f"<span>{escape(name.removeprefix('cooks_'))} {escape(text.short(value))}</span>"


def _paragraph(cell: object) -> str:
    """A long text shows its start, and opens on a click."""
    words = "" if pd.isna(cell) else str(cell)
    if len(words) <= _MAX_CHARACTERS:
        return f"<p>{escape(words)}</p>"
    return f"<details><summary><p>{escape(words[:_MAX_CHARACTERS])}…</p></summary><p>{escape(words)}</p></details>"
