"""The target as a card, alone or beside a training row. Everything from the user is escaped."""

import re
from collections.abc import Collection, Hashable
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from datablame._service import OpenStudy, RowPair
from datablame.row_display import cell_text, picture_address, picture_column
from datablame_app.components.explain import token_cards
from datablame_app.components.shared import text

_MAX_CELLS = 60
_PICTURE_SIDE = 384


def alone(study: OpenStudy, target: int) -> None:
    if study.writes_texts:
        token_cards.answer_of_target(study, target)
        return
    line = study.data.targets.shown(np.array([target]))
    prediction = study.targets.prediction_at(target)
    sure = f" · {text.chance(prediction['confidence'])} sure" if "confidence" in prediction else ""
    is_wrong = study.has_classes and prediction["label"] != prediction["predicted"]
    head = (
        f"<header>{_fact(token_cards.target_name(study, target), prediction['label'])}"
        f"{_fact(f'Predicted{sure}', prediction['predicted'], 'wrong' if is_wrong else '')}</header>"
    )
    media = [picture_column(line), *study.data.media]
    values = {name: line[name].iloc[0] for name in line.columns[1 : _MAX_CELLS + 1] if name not in media}
    cells = "".join(
        f'<div title="{escape(str(name))}: {escape(str(value)[:1000])}"><dt>{_short(name, 22)}</dt>'
        f"<dd>{_short(value, 26)}</dd></div>"
        for name, value in values.items()
    )
    body = f"{_texts(study, line, ())}<dl>{cells}</dl>"
    st.html(
        f'<section class="target alone">{_picture(line)}<div>{head}<div class="scroll">{body}</div></div></section>'
    )


def beside(study: OpenStudy, target: int, row: int, pair: RowPair) -> None:
    """The cells that the two share are marked, and so are the words that tie them."""
    lines = study.data.targets.shown(np.array([target])), study.rows(np.array([row]))
    names = token_cards.target_name(study, target), f"Training row {text.short(lines[1].index[0], 24)}"
    head = "".join(_fact(name, line.iloc[0, 0]) for name, line in zip(names, lines, strict=True))
    pictures = "".join(map(_picture, lines))
    texts = "".join(f"<div>{_texts(study, line, pair.words)}</div>" for line in lines)
    cells = "".join(_cell_line(name, **cell) for name, cell in pair.cells.to_dict("index").items())
    table = f"<table>{cells}</table>" if cells else ""
    body = f'<div class="two">{pictures}</div><div class="two">{texts}</div>{table}'
    st.html(f'<section class="target beside"><header>{head}</header><div class="scroll">{body}</div></section>')


def _cell_line(name: Hashable, *, target: Any, row: Any, is_alike: bool, share: float) -> str:
    tie = f"<small>{share:.0%}</small>" if share >= 0.005 else ""
    first, second = (f'<td title="{escape(str(value)[:1000])}">{_short(value, 22)}</td>' for value in (target, row))
    return f'<tr class="{"alike" if is_alike else ""}">{first}<th>{_short(name, 20)} {tie}</th>{second}</tr>'


def _fact(name: str, value: object, css_class: str = "") -> str:
    return f'<div><small>{escape(name)}</small><b class="{css_class}">{escape(text.short(value))}</b></div>'


def _short(value: Any, max_length: int) -> str:
    return escape(text.short(cell_text(value, "–"), max_length))


def _picture(line: pd.DataFrame) -> str:
    name = picture_column(line)
    if name is None:
        return ""
    return f'<img alt="{escape(str(line.index[0]))}" src="{picture_address(line[name].iloc[0], _PICTURE_SIDE)}">'


def _texts(study: OpenStudy, line: pd.DataFrame, marked_words: Collection[str]) -> str:
    paragraphs = []
    for cell in line[study.text_columns(line)].iloc[0].dropna():
        parts = re.split(r"(\w+)", str(cell))
        marked = (f"<mark>{escape(part)}</mark>" if part.lower() in marked_words else escape(part) for part in parts)
        paragraphs.append(f"<p>{''.join(marked)}</p>")
    return "".join(paragraphs)
