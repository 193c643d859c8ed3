"""Text cells: several spellings of one value, words for a missing cell, and dates."""

import unicodedata
import warnings
from collections.abc import Collection

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from datablame.data.number_parsing import MISSING_WORDS
from datablame.errors import DataError
from datablame.pandas_versions import TEXT

_DATE = (
    r"(\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}|\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[- ][A-Za-z]{3,9}[- ]\d{2,4}"
    r"|[A-Za-z]{3,9}\.? \d{1,2},? \d{4})([T ]\d.*)?"
)


def is_text(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    return bool(pd.api.types.infer_dtype(column) == "string")


def normalise(value: object) -> str:
    """The value as text, without extra spaces, case or a final full stop. A single letter keeps its case."""
    text = " ".join(unicodedata.normalize("NFC", str(value)).replace("\0", "").split())
    text = text.removesuffix(".") or text
    return text if len(text) == 1 else text.casefold()


def one_spelling(column: pd.Series) -> tuple[pd.Series, list[str]]:
    """Spell each value as most rows do, and empty the cells that say that they are missing."""
    counts = column.value_counts()
    usual: dict[str, str] = {}
    respelled: dict[str, str | None] = {}
    merged = []
    for value in sorted(counts.index, key=lambda value: (-counts[value], value)):
        key = normalise(value)
        if key in MISSING_WORDS and not (key == "-" and "+" in counts.index):
            respelled[value] = None
            continue
        if key in usual:
            merged.append(f"{value!r} as {usual[key]!r}")
        respelled[value] = usual.setdefault(key, value.strip())
    notices = [f"In {column.name!r}, took {', '.join(merged[:4])}."] if merged else []
    return column.map(respelled).astype(TEXT), notices


def as_known(column: pd.Series, known: Collection[str]) -> pd.Series:
    """Spell each value as a model's encoders know it. Values that they never met stay."""
    spelling = {normalise(value): value for value in sorted(known)}
    respelled = {
        value: value if value in known else spelling.get(normalise(value), value) for value in column.dropna().unique()
    }
    return column.map(respelled).astype(column.dtype)


def as_dates(column: pd.Series) -> pd.Series | None:
    """The column as dates, or None if it is anything else."""
    text = column.str.strip()
    present = text.dropna()
    if present.empty or not (present.head(20).str.fullmatch(_DATE).all()):
        return None
    month_first, day_first = _read_dates(text, dayfirst=False), _read_dates(text, dayfirst=True)
    if month_first is None:
        return day_first
    if day_first is None or day_first.equals(month_first):
        return month_first
    if "." in present.iloc[0][:3]:  # Dotted dates are day-first wherever they are used.
        return day_first
    example = text[month_first.ne(day_first) & text.notna()].iloc[0]
    raise DataError(
        f"The date {example!r} in column {column.name!r} may be day-first or month-first; "
        "write the dates as YYYY-MM-DD, or ignore the column."
    )


def _read_dates(text: pd.Series, dayfirst: bool) -> pd.Series | None:
    example = text.dropna().iloc[0]
    if dayfirst and example[:4].isdigit():
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # pandas remarks on the order that it had to use.
        layout = "ISO8601" if example[4] == "-" else guess_datetime_format(example, dayfirst=dayfirst)
    try:
        dates = pd.to_datetime(text, format=layout or "mixed", dayfirst=dayfirst, utc=True)
    except ValueError:
        return None
    return dates.dt.tz_localize(None)
