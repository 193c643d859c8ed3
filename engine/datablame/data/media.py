"""Columns that hold free text or pictures, and the vectors that stand for them."""

import re
from collections.abc import Hashable
from typing import Any, Literal

import pandas as pd

from datablame.data import pictures
from datablame.data.dates import DATE
from datablame.data.text_cells import is_text
from datablame.row_display import picture_column

Medium = Literal["text", "picture"]
SCRIPTS_WITHOUT_SPACES = "[\u0e00-\u0eff\u3040-\u9fff]"
"""Thai, Lao, Japanese and Chinese, where two characters count as a word."""
_TEXT_NAME = re.compile(
    r"(?i)(.*[ _])?(text|title|review|comment|sentence|message|tweet|headline"
    r"|question|query|utterance|description|body|content)s?"
)


def of(features: Any) -> dict[Hashable, Medium]:
    """The columns of free text or pictures. An array of pictures has no column, and goes by the usual name."""
    if not isinstance(features, pd.DataFrame):
        return {pictures.COLUMN: "picture"} if pictures.are_in(features) else {}
    media: dict[Hashable, Medium] = {}
    for name, column in features.items():
        if is_free_text(column, is_only_feature=features.shape[1] == 1):
            media[name] = "text"
    if (picture := picture_column(features)) is not None:
        media[picture] = "picture"
    return media


def is_free_text(column: pd.Series, is_only_feature: bool) -> bool:
    """Sentences that mostly differ. People's names and addresses are shorter, unless the column is all there is."""
    cells = column.iloc[:: len(column) // 500 + 1].dropna()
    if cells.dtype.kind != "O" or not is_text(cells) or cells.nunique() <= min(0.3 * len(cells), 100):
        return False
    if all(DATE.fullmatch(cell) for cell in cells):
        return False
    words = cells.str.split().str.len() + cells.str.count(SCRIPTS_WITHOUT_SPACES) / 2
    is_likely_text = is_only_feature or _TEXT_NAME.fullmatch(str(column.name))
    min_words = 1.5 if is_likely_text else 6
    return bool(words.mean() >= min_words)


def vector_name(column: Hashable, position: int) -> str:
    return f"{column} ⟨{position}⟩"


def is_vector(name: Hashable) -> bool:
    return str(name).endswith("⟩")


def source_column(name: Hashable) -> Hashable:
    """The column of texts or pictures that a vector's column comes from. Any other column is its own."""
    return str(name).rpartition(" ⟨")[0] if is_vector(name) else name
