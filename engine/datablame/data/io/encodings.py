"""Rows as a tokenizer returns them."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from datablame.errors import DataError

IDS, MASK, TYPES = "input_ids", "attention_mask", "token_type_ids"
TOKEN_LABELS = "token_labels"
"""A language model's `labels`, one for each token."""
UNSCORED = -100
TOKENISED = "{} is tokenised"
"""Names a column that marks another as the one behind the token ids that came with the table."""
_COUNTED_MASKS = {"completion_mask", "assistant_masks"}
"""What TRL and chat templates give in place of labels."""


def as_table(encodings: Mapping[str, Any]) -> pd.DataFrame:
    columns = {name: cells.tolist() if hasattr(cells, "tolist") else cells for name, cells in encodings.items()}
    try:
        return without_padding(pd.DataFrame(columns))
    except ValueError as error:
        raise DataError("The parts of the encodings differ in length; give what the tokenizer returned.") from error


def without_padding(table: pd.DataFrame) -> pd.DataFrame:
    """The table with each row's tokens as lists, and no mask. One without token ids is returned as it is."""
    if IDS not in table:
        return table
    if "labels" in table and np.ndim(table["labels"].iloc[0]) == 1:
        table = table.rename(columns={"labels": TOKEN_LABELS})
    for name in _COUNTED_MASKS.intersection(table.columns):
        given = zip(table[name], table.get(TOKEN_LABELS, table[IDS]), strict=True)
        labels = [np.where(mask, ids, UNSCORED) for mask, ids in given]
        table = table.drop(columns=name).assign(**{TOKEN_LABELS: pd.Series(labels, table.index, object)})
    masks: list[Any] = [np.array(mask, bool) for mask in table[MASK]] if MASK in table else [slice(None)] * len(table)
    lists = {
        name: [np.asarray(cells)[mask].tolist() for cells, mask in zip(table[name], masks, strict=True)]
        for name in (IDS, TYPES, TOKEN_LABELS)
        if name in table
    }
    return table.drop(columns=MASK, errors="ignore").assign(**lists)


def marked_as_tokenised(frame: pd.DataFrame, names: Iterable[Hashable]) -> pd.DataFrame:
    """The model is to read these columns alone, exactly as they are. The mark is a column, so that it is saved."""
    return frame.assign(**{TOKENISED.format(name): True for name in names})


def tokenised_only(frame: pd.DataFrame) -> pd.DataFrame:
    """The marked columns, or all if none is."""
    return frame[names] if (names := [name for name in frame if TOKENISED.format(name) in frame]) else frame
