"""Tables of results as files, in the format that the file's name says.

Delimited text is escaped, so that a spreadsheet does not run a user's text as a formula.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain

import pandas as pd

from datablame.data.io import arrow_files, statistics_files, table_files
from datablame.data.io.corrections import from_scratch
from datablame.errors import OptionError
from datablame.results import beside
from datablame.row_display import without_pictures

_OTHER_FORMATS = (
    *table_files.UNREAD_SUFFIXES,
    *table_files.EXCEL,
    *statistics_files.SUFFIXES,
    ".arff",
    ".md",
    ".npz",
    ".zip",
)
"""Suffixes that would belie a CSV file. Any unknown one gets CSV."""


def table_file(
    table: pd.DataFrame,
    warnings: Sequence[str] = (),
    *,
    name: str = "table.csv",
    about: Mapping[str, str] | None = None,
) -> bytes:
    """With the row id first. What it is `about`, and warnings, travel in last columns, so no copy loses them."""
    write = writer_for(name)
    ids = pd.DataFrame({"row": table.index.to_flat_index()})
    table = beside(ids, without_pictures(table).reset_index(drop=True))
    for column, words in {**(about or {}), "warning": " ".join(warnings)}.items():
        if words:
            table.insert(table.shape[1], column, words, allow_duplicates=True)
    return write(table)


def writer_for(name: str) -> Callable[[pd.DataFrame], bytes]:
    """It refuses a name that promises a format which is not written."""
    suffix = table_files.format_suffix(name)
    if suffix in _OTHER_FORMATS and suffix not in _WRITERS:
        raise OptionError(
            f"Results are not written as {suffix} files; end the name in .csv, .tsv, .json, .jsonl, .parquet, .feather "
            "or .xlsx, and add .gz to compress it."
        )
    return lambda table: table_files.packed(_WRITERS.get(suffix, _delimited)(table), name)


def _delimited(table: pd.DataFrame, separator: str = ",") -> bytes:
    return str(_escape_formulas(table).to_csv(index=False, sep=separator, lineterminator="\n")).encode()


def _json(table: pd.DataFrame, lines: bool = False) -> bytes:
    return str(table.to_json(orient="records", lines=lines, date_format="iso", double_precision=15)).encode()


def _workbook(table: pd.DataFrame) -> bytes:
    if not from_scratch.fits_a_sheet(table):
        raise OptionError("The result has too many rows for a sheet, or text that one cannot hold; write .csv instead.")
    return from_scratch.workbook(chain([table.columns], table.itertuples(index=False)))


_WRITERS: dict[str, Callable[[pd.DataFrame], bytes]] = {
    ".tsv": partial(_delimited, separator="\t"),
    ".json": _json,
    **dict.fromkeys((".jsonl", ".ndjson"), partial(_json, lines=True)),
    **{suffix: partial(from_scratch.arrow_file, name=suffix) for suffix in arrow_files.SUFFIXES},
    ".xlsx": _workbook,
}


def _escape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    table = table.copy(deep=False)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind not in "iufbM":
            table.isetitem(position, table.iloc[:, position].astype(object).map(_escape_cell))
    return table.rename(columns=_escape_cell)


def _escape_cell(cell: object) -> object:
    return f"'{cell}" if from_scratch.is_formula(cell) else cell
