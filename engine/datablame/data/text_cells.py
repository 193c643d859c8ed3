"""Text cells: several spellings of one value, and words for a missing cell."""

import unicodedata
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from datablame.data.number_parsing import MISSING_WORDS
from datablame.pandas_versions import TEXT
from datablame.remarks import Remark


def is_text(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    return bool(pd.api.types.infer_dtype(column) == "string")


def normalise(value: object) -> str:
    """The value as text, without extra spaces, case or a final full stop. A single letter keeps its case."""
    text = " ".join(unicodedata.normalize("NFC", str(value)).replace("\0", "").split())
    text = text.removesuffix(".") or text
    return text if len(text) == 1 else text.casefold()


def one_spelling(column: pd.Series) -> tuple[pd.Series, list[Remark]]:
    """Spell each value as most rows do, and empty the cells that say that they are missing."""
    counts = column.value_counts().to_dict()
    usual: dict[str, str] = {}
    respelled: dict[str, str | None] = {}
    merged = []
    for value in sorted(counts, key=lambda value: (-counts[value], value)):
        key = normalise(value)
        if key in MISSING_WORDS and not (key == "-" and "+" in counts):
            respelled[value] = None
            continue
        if key in usual:
            merged.append(f"{value!r} as {usual[key]!r}")
        respelled[value] = usual.setdefault(key, value.strip())
    notices = [Remark.notice("column", f"In {column.name!r}, took {', '.join(merged[:4])}.")] if merged else []
    is_tidy = all(old == new for old, new in respelled.items())
    return (column if is_tidy else column.map(respelled)).astype(TEXT), notices


def as_known(column: pd.Series, known: Collection[Any]) -> pd.Series:
    """Each cell as the value that a model knows it as, however it is spelled. Cells that it never met stay, as text."""
    values = sorted((value for value in known if not pd.isna(value)), key=str)
    exact, alike = {str(value): value for value in values}, {normalise(value): value for value in values}
    equal = {comparison_key(value): value for value in values}
    codes, cells = pd.factorize(column)
    spelled = [
        exact.get(str(cell), alike.get(normalise(cell), equal.get(comparison_key(cell), str(cell)))) for cell in cells
    ]
    return pd.Series(np.array([*spelled, np.nan], object)[codes], column.index, name=column.name)


def comparison_key(value: object) -> object:
    """The same for `1`, `1.0`, `"01"` and `"true"`. Long whole numbers stay apart."""
    text = {"true": "1", "false": "0"}.get(normalise(value), normalise(value))
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text
