"""Rows as a tokenizer returns them."""

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from datablame.errors import DataError
from datablame.numerics.arrays import Array

IDS, MASK, TYPES = "input_ids", "attention_mask", "token_type_ids"
TOKEN_LABELS = "token_labels"
"""A language model's `labels`, one for each token."""
UNSCORED = -100
CHATS, CHAT_PROMPT, CHAT_COMPLETION = "messages", "start of messages", "rest of messages"
"""A column of chats, and the two that are made of it by a chat template. Those are in no file, and no export."""
TOKENISED = "{} is tokenised"
"""Names a column that marks another as the one behind the token ids that came with the table."""
_COUNTED_MASKS = {"completion_mask", "assistant_masks"}
"""What TRL and chat templates give in place of labels."""
_MISMATCH = f"A row's {IDS} and their masks are not lists of numbers of one length; give what the tokenizer returned."


def as_table(encodings: Mapping[str, Any]) -> pd.DataFrame:
    columns = {name: cells.tolist() if hasattr(cells, "tolist") else cells for name, cells in encodings.items()}
    try:
        table = pd.DataFrame(columns)
    except ValueError as error:
        raise DataError(_MISMATCH) from error
    return without_padding(table)


def without_padding(table: pd.DataFrame) -> pd.DataFrame:
    """The table with each row's tokens as lists, and no mask. One without token ids is returned as it is."""
    if IDS not in table:
        return table
    if "labels" in table and np.ndim(_numbers(table["labels"].iloc[0])) == 1:
        table = table.rename(columns={"labels": TOKEN_LABELS})
    names = [name for name in (IDS, MASK, TYPES, TOKEN_LABELS, *_COUNTED_MASKS) if name in table]
    parts = {name: list(map(_numbers, table[name])) for name in names}
    for row in zip(*parts.values(), strict=True):
        if any(cells.ndim != 1 or cells.shape != row[0].shape or cells.dtype.kind not in "iufb" for cells in row):
            raise DataError(_MISMATCH)
    for name in parts.keys() & _COUNTED_MASKS:
        given = zip(parts.pop(name), parts.get(TOKEN_LABELS, parts[IDS]), strict=True)
        parts[TOKEN_LABELS] = [np.where(mask, labels, UNSCORED) for mask, labels in given]
    masks = parts.pop(MASK, None) or list(map(np.ones_like, parts[IDS]))
    lists = {
        name: [cells[mask != 0].astype(int).tolist() for cells, mask in zip(column, masks, strict=True)]
        for name, column in parts.items()
    }
    return table.drop(columns=names).assign(**{name: pd.Series(rows, table.index) for name, rows in lists.items()})


def _numbers(cell: Any) -> Array:
    """A CSV file holds a list as text."""
    is_written = isinstance(cell, str) and re.fullmatch(r"\[[-\d,\s]*\]", cell)
    return np.array(re.findall(r"-?\d{1,18}", cell), int) if is_written else np.asarray(cell)


def marked_as_tokenised(frame: pd.DataFrame, names: Iterable[Hashable]) -> pd.DataFrame:
    """The model is to read these columns alone, exactly as they are. The mark is a column, so that it is saved."""
    return frame.assign(**{TOKENISED.format(name): True for name in names})


def tokenised_only(frame: pd.DataFrame) -> pd.DataFrame:
    """The marked columns, or all if none is."""
    return frame[names] if (names := [name for name in frame if TOKENISED.format(name) in frame]) else frame
