"""Dates in text. A column is read in the one order of day and month that fits all of its cells."""

import re
from collections.abc import Hashable
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd

from datablame.errors import DataError
from datablame.numerics.arrays import Array
from datablame.pandas_versions import TEXT

DATE = re.compile(
    r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*\.?,? )?"
    r"(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[-/. ]+[A-Za-z]{3,9}[-/., ]+\d{2,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4})"
    r"(?:(?:T|,? +)(\d.*))?"
)
"""Its groups are the day and the time of day."""
_PLAIN_LAYOUTS = ("%Y %m %d", "%d %b %Y", "%d %b %y", "%b %d %Y")
_MONTH_FIRST, _DAY_FIRST, _YEAR_FIRST = ("%m %d %Y", "%m %d %y"), ("%d %m %Y", "%d %m %y"), ("%y %m %d",)
_ANY_DAY = "2000-01-01"


def as_dates(column: pd.Series, *, dayfirst: bool | None = None) -> pd.Series | None:
    """The column as dates, in UTC if they name a zone. None if it is anything else.

    `dayfirst` settles the order of day and month where the cells do not.
    """
    if not all(DATE.fullmatch(cell.strip()) for cell in column.dropna().head(20)) or not column.count():
        return None
    codes, cells = pd.factorize(column)
    parts = pd.Series(cells, dtype=TEXT).str.strip().str.extract(f"^{DATE.pattern}$")
    if (
        parts[0].hasnans
        or (days := _days(parts[0], column.name, dayfirst)) is None
        or (times := _times(parts[1])) is None
    ):
        return None
    return pd.Series(np.append(days + times, np.datetime64("NaT", "us"))[codes], column.index, name=column.name)


def as_dates_if_clear(column: pd.Series) -> pd.Series | None:
    """None also where they can be read in two ways. That serves to describe a column, and not to train on it."""
    with suppress(DataError):
        return as_dates(column)
    return None


def days_since_1970(dates: pd.Series) -> pd.Series:
    """In microseconds on the way, since nanoseconds end in the year 2262."""
    moments = (dates if dates.dt.tz is None else dates.dt.tz_convert(None)).to_numpy("datetime64[us]")
    return pd.Series((moments - np.datetime64(0, "us")) / np.timedelta64(1, "D"), dates.index, name=dates.name)


def durations_in_days(column: pd.Series) -> pd.Series:
    """A column of durations as floats. Any other stays as it is."""
    return (column / pd.Timedelta(days=1)).astype(float) if column.dtype.kind == "m" else column


def _days(texts: pd.Series, name: Hashable, dayfirst: bool | None) -> Array | None:
    codes, distinct = pd.factorize(texts)
    month_first, day_first = _read(distinct, _MONTH_FIRST), _read(distinct, _DAY_FIRST)
    if month_first is not None and dayfirst is False:
        day_first = None
    if month_first is not None and day_first is not None and dayfirst is None:
        unclear = distinct[month_first != day_first]
        if not all("." in text for text in unclear):  # Dotted dates are day-first wherever they are used.
            raise DataError(
                f"The date {unclear[0]!r} in column {name!r} may be day-first or month-first; "
                "write the dates as YYYY-MM-DD, or ignore the column."
            )
    days = month_first if day_first is None else day_first
    if days is None and not any("." in text for text in distinct):  # 0.10.2 is a version.
        days = _read(distinct, _YEAR_FIRST)
    return None if days is None else days[codes]


def _read(texts: pd.Index, layouts: tuple[str, ...]) -> Array | None:
    days = []
    for text in texts:
        fields = " ".join(field[:3] if field.isalpha() else field for field in re.findall(r"\w+", text))
        for layout in (*_PLAIN_LAYOUTS, *layouts):
            with suppress(ValueError):
                days.append(datetime.strptime(fields, layout))
                break
        else:
            return None
    return np.array(days, "datetime64[us]")


def _times(texts: pd.Series) -> Array | None:
    """Each time of day, less its zone's offset."""
    codes, distinct = pd.factorize(texts.fillna("00:00"))
    # "mixed" reads times with AM and PM too, but fifty times as slowly.
    for layout in ("%Y-%m-%d %I:%M:%S %p", "mixed"):
        with suppress(ValueError):
            moments = pd.to_datetime(f"{_ANY_DAY} " + distinct, format=layout, utc=True).tz_convert(None)
            return np.asarray(moments.to_numpy("datetime64[us]")[codes] - np.datetime64(_ANY_DAY, "us"))
    return None
