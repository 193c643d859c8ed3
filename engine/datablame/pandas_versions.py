"""What pandas 3 does by default, spelled so that pandas 2 does it too. pandas' options are the user's, and stay so.

In pandas 2 the type "str" turns a missing cell into the word "nan", and a shallow copy shares later edits.
"""

from collections.abc import Hashable
from contextlib import suppress

import numpy as np
import pandas as pd

_VERSION = tuple(int(number) for number in pd.__version__.split(".")[:2])

TEXT = pd.StringDtype(na_value=np.nan) if _VERSION >= (2, 3) else pd.StringDtype("pyarrow_numpy")
"""pandas 3's "str": text in which a missing cell stays missing."""


def as_usual_text(column: pd.Series) -> pd.Series:
    """Text in the type that the installed pandas reads it as, which is the one that a user's model was fitted on."""
    return column.astype("str").mask(column.isna())


def as_usual_dates(dates: pd.Series) -> pd.Series:
    """In the unit in which the installed pandas parses them. An encoder knows a date in no other."""
    with suppress(pd.errors.OutOfBoundsDatetime):  # Nanoseconds end in 2262, so no model met these dates in them.
        return dates.dt.as_unit("us" if _VERSION >= (3, 0) else "ns")
    return dates


def text_column_names(frame: pd.DataFrame) -> list[Hashable]:
    return [name for name, column in frame.items() if pd.api.types.infer_dtype(column) == "string"]


def private_copy(table: pd.DataFrame) -> pd.DataFrame:
    """A copy that shares no edits with the table. pandas 3 copies a column only when one of the two writes to it."""
    return table.copy(deep=_VERSION < (3, 0))
