"""A row under review and the rows most like it, as HTML. Everything from the user is escaped."""

from collections.abc import Hashable, Sequence
from html import escape

import numpy as np
import pandas as pd

from datablame._service import OpenStudy, Review
from datablame.row_display import picture_address, picture_column
from datablame_app.components.shared import text

_MAX_COLUMNS = 60
_MAX_CHARACTERS = 20_000


def html(study: OpenStudy, review: Review, position: int) -> str:
    positions = np.r_[position, review.similar(position)]
    table = study.data.labelled.shown(positions)
    labels = study.data.labelled.labels[positions]
    is_other_class = (labels != labels[0]) & study.has_classes
    label_spans = [
        f'<span class="{"other-label" if is_other else ""}">{_cell(label)}</span>'
        for label, is_other in zip(study.data.target_type.as_cells(labels), is_other_class, strict=True)
    ]
    texts = [name for name, medium in study.data.media.items() if medium == "text" and name in table]
    if (pictures := picture_column(table)) is not None:
        body = _pictures(table[pictures], label_spans)
    elif texts:
        body = _texts(table[texts], label_spans)
    else:
        body = _grid(table.drop(columns=study.data.label, errors="ignore"), study.data.label, label_spans)
    legend = " Another label is in orange." if is_other_class.any() else ""
    return f'{body}<p class="quiet">The row under review, then the rows most like it.{legend}</p>'


def _pictures(files: pd.Series, labels: Sequence[str]) -> str:
    figures = []
    for line, (row_id, file) in enumerate(files.items()):
        name = escape(str(row_id))
        address = picture_address(file, 192 if line else 384) if isinstance(file, bytes) else ""
        caption = f"<figcaption>{labels[line]}</figcaption>"
        figures.append(f'<figure {_look(line)} title="{name}"><img alt="{name}" src="{address}">{caption}</figure>')
    return f'<div class="pictures">{"".join(figures)}</div>'


def _texts(table: pd.DataFrame, labels: Sequence[str]) -> str:
    figures = []
    for line, (row_id, *cells) in enumerate(table.itertuples(name=None)):
        words = "\n".join(str(cell) for cell in cells if not pd.isna(cell))
        if len(words) > _MAX_CHARACTERS:
            words = f"{words[:_MAX_CHARACTERS]}…"
        caption = f'<figcaption title="Row {escape(str(row_id))}">{labels[line]}</figcaption>'
        figures.append(f"<figure {_look(line)}>{caption}<p>{escape(words)}</p></figure>")
    return f'<div class="texts">{"".join(figures)}</div>'


def _grid(table: pd.DataFrame, label_name: Hashable, labels: Sequence[str]) -> str:
    table = table.iloc[:, :_MAX_COLUMNS]
    head = "".join(f"<th>{_cell(name)}</th>" for name in ("", label_name, *table.columns))
    lines = []
    for line, (row_id, *cells) in enumerate(table.itertuples(name=None)):
        contents = "".join(f"<td>{content}</td>" for content in (labels[line], *map(_cell, cells)))
        lines.append(f"<tr {_look(line)}><th>{_cell(row_id)}</th>{contents}</tr>")
    return f'<div class="grid"><table><thead><tr>{head}</tr></thead><tbody>{"".join(lines)}</tbody></table></div>'


def _look(line: int) -> str:
    return "" if line else 'class="this"'


def _cell(value: object) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    return escape(text.short(text.cell(value)))
