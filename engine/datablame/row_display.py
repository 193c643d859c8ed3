"""Rows as people see them: their pictures, and tables and summaries as HTML."""

import io
import re
from base64 import b64encode
from collections.abc import Collection, Hashable, Sequence
from html import escape
from itertools import zip_longest
from typing import Any, TypeGuard

import pandas as pd
from pandas.api.types import infer_dtype

from datablame import wording

_EDIT_CHARACTERS = 40
PICTURE_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF")
_PICTURE_START = re.compile(rb"(?s)\x89PNG|\xff\xd8\xff|RIFF.{4}WEBP|BM.{4}\0{4}|GIF8[79]a|II[*+]\0|MM\0[*+]")


def summary_text(headline: str, warnings: Sequence[str], notes: Sequence[str]) -> str:
    """A terminal's view of a result."""
    return "\n".join([headline, *notes, *(f"Warning: {warning}" for warning in warnings)])


def summary_html(
    headline: str, warnings: Sequence[str], tables: dict[str, pd.DataFrame], notes: Sequence[str] = ()
) -> str:
    """A notebook's view of a result. All text is escaped."""
    parts = [f"<p><strong>{escape(headline)}</strong></p>"]
    parts += [
        f'<p style="border-left:4px solid #d55e00;padding-left:.6em">Warning: {escape(warning)}</p>'
        for warning in warnings
    ]
    parts += [f"<p>{escape(title)}</p>{table_html(table)}" for title, table in tables.items()]
    parts += [f"<p>{escape(note)}</p>" for note in notes]
    return "".join(parts)


def edit_in_words(column: Hashable, old: object, new: object) -> str:
    """Such as "age: 34 → 340". Long texts start just before they differ. Pictures are not spelled out."""
    can_spell = all(pd.api.types.is_scalar(cell) and not isinstance(cell, bytes) for cell in (old, new))
    if not can_spell or (pd.isna(old) and pd.isna(new)):
        return f"{column} changed"
    words = ["(empty)" if pd.isna(cell) else wording.cell(cell) for cell in (old, new)]
    if words[0] == words[1]:
        words = [str(old), str(new)]
    if max(map(len, words)) > _EDIT_CHARACTERS:
        shared = next((place for place, (one, other) in enumerate(zip_longest(*words)) if one != other), 0)
        start = max(shared - _EDIT_CHARACTERS // 4, 0)
        end = start + _EDIT_CHARACTERS
        words = [f"{'…' if start else ''}{one[start:end]}{'…' if one[end:] else ''}" for one in words]
    return f"{column}: {words[0]} → {words[1]}"


def cell_text(cell: Any, empty: str = "") -> str:
    return empty if pd.isna(cell) is True else wording.cell(cell)


def picture_column(table: pd.DataFrame) -> Hashable | None:
    objects = (name for name, dtype in table.dtypes.items() if dtype == "object")
    return next((name for name in objects if any(map(_is_picture, table[name].head(100)))), None)


def _is_picture(cell: object) -> TypeGuard[bytes]:
    """Other bytes, such as hashes or the texts that SciPy reads from an ARFF file, are cells like any other."""
    return isinstance(cell, bytes) and _PICTURE_START.match(cell) is not None


def without_pictures(table: pd.DataFrame) -> pd.DataFrame:
    return table if (name := picture_column(table)) is None else table.drop(columns=name)


def with_bytes_spelled(table: pd.DataFrame, but: Collection[Hashable] = ()) -> pd.DataFrame:
    """Bytes that are neither a picture nor UTF-8 become text, which can be searched, grouped and shown."""

    def spelled(cell: object) -> object:
        is_binary = isinstance(cell, bytes) and cell.decode(errors="ignore").encode() != cell
        return repr(cell) if is_binary else cell

    table, left = table.copy(deep=False), (*but, picture_column(table))
    for name, dtype in table.dtypes.items():
        may_hold_bytes = dtype == "object" and infer_dtype(table[name]) in ("bytes", "mixed", "mixed-integer")
        if may_hold_bytes and name not in left:
            table[name] = table[name].map(spelled)
    return table


def table_html(table: pd.DataFrame) -> str:
    """Text is escaped, and pictures are shown."""

    def cell(value: object) -> str:
        if _is_picture(value):
            return f'<img height="56" alt="" src="{picture_address(value, 112)}">'
        if value is None:
            return ""
        return escape(f"{value:.4g}" if isinstance(value, float) and abs(value) < 1000 else str(value)[:300])

    table = table.iloc[:, :24]
    head = "".join(f"<th>{escape(str(name))}</th>" for name in (table.index.name or "row", *table.columns))
    rows = (
        f"<tr><th>{cell(row[0])}</th>{''.join(f'<td>{cell(value)}</td>' for value in row[1:])}</tr>"
        for row in table.astype(object).where(table.notna(), None).itertuples(name=None)
    )
    return f"<table><tr>{head}</tr>{''.join(rows)}</table>"


def on_white(picture: Any) -> Any:
    """A picture as people see it: white where it is transparent."""
    from PIL import Image

    if not picture.has_transparency_data:
        return picture
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")).convert("RGB")


def picture_address(content: bytes, side: int) -> str:
    """A small copy of a picture, as a data URL. Empty if the picture is damaged."""
    from PIL import Image

    try:
        picture = on_white(Image.open(io.BytesIO(content), formats=PICTURE_FORMATS)).convert("RGB")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return ""
    stream = io.BytesIO()
    picture.thumbnail((side, side))
    picture.save(stream, "WEBP", lossless=max(picture.size) <= 64, quality=85, method=0)
    return f"data:image/webp;base64,{b64encode(stream.getvalue()).decode()}"
