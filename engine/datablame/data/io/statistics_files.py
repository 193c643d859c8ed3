"""The files of Stata, SPSS and SAS, through pyreadstat."""

from typing import IO, Any

import pandas as pd

from datablame.data import limits
from datablame.pandas_versions import text_column_names

SAS = (".sas7bdat", ".xpt")
SUFFIXES = (".dta", ".sav", ".zsav", *SAS)
_READERS = {"zsav": "sav", "xpt": "xport"}


def load(stream: IO[bytes], name: str, **options: Any) -> tuple[pd.DataFrame, Any]:
    """The cells as they are stored, and pyreadstat's description of the file."""
    import pyreadstat

    suffix = name.lower().rpartition(".")[2]
    read = getattr(pyreadstat, f"read_{_READERS.get(suffix, suffix)}")
    cells, about = read(stream, row_limit=limits.MAX_ROWS + 1, **options)
    return cells, about


def read(stream: IO[bytes], name: str) -> pd.DataFrame:
    """A column of codes is read as their labels. One in which only some values have a label stays numbers."""
    frame, about = load(stream, name, dates_as_pandas_datetime=True)
    for column in text_column_names(frame):  # These formats write an empty text for a gap.
        frame[column] = frame[column].mask(frame[column] == "")
    for column, cells in frame.items():
        labels = about.variable_value_labels.get(column, {})
        if labels and cells.dropna().isin(list(labels)).all():
            frame[column] = cells.map(labels)
        elif pd.api.types.infer_dtype(cells) in ("integer", "floating", "mixed-integer-float"):
            cells = pd.to_numeric(cells)  # SPSS and SAS store whole numbers as floats.
            frame[column] = cells.astype(int) if (cells % 1 == 0).all() and cells.abs().max() < 2**53 else cells
    return frame
