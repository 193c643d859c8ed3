"""The ways in which a model may have met a column, where neither the data nor the model says which."""

import re
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd

from datablame.data import number_parsing
from datablame.data.dates import as_dates
from datablame.data.text_cells import is_text
from datablame.errors import DataError
from datablame.numerics.arrays import Array
from datablame.pandas_versions import TEXT, as_usual_dates, as_usual_text

Conversion = Callable[[pd.Series], pd.Series]
Readings = Mapping[Hashable, list[Conversion]]
"""For each doubtful column at least two conversions, the likeliest first."""

_UTC_OFFSET = r"(?<=:\d\d)(\.\d+)?\s*(Z|[+-]\d\d:?\d\d)$"
_WORDS_FOR_GAPS = number_parsing.PANDAS_MISSING_WORDS | {"nan", "NaN", "<NA>"}


def of(features: pd.DataFrame, as_written: Collection[Hashable], *, takes_text: bool) -> Readings:
    """`takes_text` says that the model takes the columns `as_written` only as text, and without gaps."""
    readings: dict[Hashable, list[Conversion]] = {}
    for name, column in features.items():
        if dates := list(_of_dates(column)):
            readings[name] = [_filled if takes_text and name in as_written else unchanged, *dates]
        elif name in as_written:
            typed = _as_pandas_reads(column)
            if takes_text:
                readings[name] = [
                    _filled,
                    *(partial(_as_text, read=read, gap=gap) for read in typed or [unchanged] for gap in ("nan", "")),
                ]
            elif typed:
                readings[name] = [*typed, unchanged]
        elif column.dtype == object and pd.api.types.infer_dtype(column) == "boolean":
            readings[name] = [unchanged, lambda flags: flags.astype("boolean").astype(float)]
    return readings


def rows_with_gaps(features: pd.DataFrame) -> Array:
    """The positions of a few rows for each column's gaps and words for one, which an even sample may miss."""
    is_gap = (features.isna() | features.isin(_WORDS_FOR_GAPS)).to_numpy(bool)
    return np.flatnonzero((is_gap & (is_gap.cumsum(axis=0) <= 20)).any(axis=1))


def unchanged(column: pd.Series) -> pd.Series:
    return column


def _filled(column: pd.Series) -> pd.Series:
    return column.astype(object).fillna("")


def _as_text(column: pd.Series, read: Conversion, gap: str) -> pd.Series:
    return read(column).astype(TEXT).astype(object).fillna(gap)


def _as_pandas_reads(column: pd.Series) -> list[Conversion]:
    """As numbers or flags, under each decimal mark that reads all of the column; or else with "NA" as a gap."""
    conversions: list[Conversion] = []
    for decimal in ".,":
        values = number_parsing.typed(column, decimal)
        if values is not column and not (conversions and values.equals(conversions[0](column))):
            conversions.append(partial(_typed, decimal=decimal, has_gaps=values.hasnans))
    if not conversions and column.isin(_WORDS_FOR_GAPS).any():
        conversions.append(lambda text: text.mask(text.isin(_WORDS_FOR_GAPS)))
    return conversions


def _typed(text: pd.Series, decimal: str, has_gaps: bool) -> pd.Series:
    """A few rows get the type that the whole column has."""
    values = number_parsing.typed(text.astype(TEXT), decimal)
    if is_text(values) and not number_parsing.parse(values, decimal)[1].any():
        return pd.Series(np.nan, text.index)
    return values.astype({"i": float, "b": object}.get(values.dtype.kind, values.dtype)) if has_gaps else values


def _of_dates(column: pd.Series) -> Iterator[Conversion]:
    if column.dtype.kind == "M":
        yield as_usual_text
    if not is_text(column):
        return
    try:
        dates = as_dates(column)
    except DataError:  # The day cannot be told from the month, so the model's fit has to tell.
        yield from (partial(_parsed, dayfirst=dayfirst) for dayfirst in (False, True))
        return
    if dates is None:
        return
    dayfirst = dates.equals(as_dates(column, dayfirst=True))
    if any(re.search(_UTC_OFFSET, cell) for cell in column.dropna().unique()):
        yield pd.to_datetime
        yield lambda text: _parsed(text.astype(object).str.replace(_UTC_OFFSET, r"\1", regex=True), dayfirst)
    yield partial(_parsed, dayfirst=dayfirst)


def _parsed(text: pd.Series, dayfirst: bool) -> pd.Series:
    """A few rows on their own may not show which number is the day."""
    dates = (
        as_dates(text.astype(TEXT), dayfirst=dayfirst) if text.count() else text.astype(TEXT).astype("datetime64[us]")
    )
    if dates is None:
        raise DataError(f"Not every cell of {text.name!r} is a date; write the dates as YYYY-MM-DD.")
    return as_usual_dates(dates)
