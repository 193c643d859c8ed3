"""Numbers as people type them. A number column that is silently read as categories ruins every score."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from datablame.errors import DataError
from datablame.pandas_versions import TEXT, text_column_names
from datablame.remarks import Remedy

MISSING_WORDS = frozenset(
    {"", "?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "n.a", "#n/a", "nan", "null", "missing"}
)

PANDAS_MISSING_WORDS = frozenset({"NA", "N/A", "n/a", "#N/A", "None", "NULL", "null"})
"""What a model that was trained on `pandas.read_csv` saw as missing."""

_THOUSANDS_MARKS = " \u00a0\u202f'’"
_WITH_DECIMAL_POINT = (
    rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[,{_THOUSANDS_MARKS}]\d{{3}})+|\d+)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
)
_WITH_DECIMAL_COMMA = (
    rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[.{_THOUSANDS_MARKS}]\d{{3}})+|\d+)(?:,\d*)?|,\d+)(?:[eE][+-]?\d+)?"
)
_SPACES = r"[\s\pZ]*"
_CURRENCY_OR_PERCENT = rf"^(-?)[$€£¥]{_SPACES}|{_SPACES}[$€£¥%]$"
_LEDGER_NEGATIVE = rf"^([$€£¥]?){_SPACES}(?:\((.+)\)|(.+)-)$"
"""Accounts write -5 as (5) or 5-, with any currency sign inside or in front."""
_TOTAL_WORDS = r"(?i)\s*(grand |sub)?(totals?|sum|summe|gesamt|average|mean)\s*:?\s*"
_MIN_NUMBER_SHARE = 0.9
"""Above it, a word is more likely a slip among numbers than a code among codes that are mostly digits."""
_FLAGS = {"true": True, "false": False}


def decimal_mark(cells: list[str], separator: str) -> str:
    """The mark that a file's first cells use, judged by those that only one convention can read."""
    cells = [cell.strip() for cell in cells]
    point = {cell for cell in cells if re.fullmatch(_WITH_DECIMAL_POINT, cell)}
    comma = {cell for cell in cells if re.fullmatch(_WITH_DECIMAL_COMMA, cell)}
    if len(comma - point) > len(point - comma) and (separator != "," or len(comma - point) > 2):
        return ","
    unclear = sorted(cell for cell in point & comma if "," in cell)
    if unclear and separator != "," and not point - comma:
        raise DataError(
            f"The comma in {unclear[0]!r} may mark decimals or thousands; "
            "save the file without thousands separators and with a decimal point."
        )
    return "."


def typed(column: pd.Series, decimal: str = ".") -> pd.Series:
    """Text as numbers, or as True and False, if all of its cells are those or missing. Any other stays as it is."""
    values, is_unreadable = parse(column, decimal)
    if values.notna().any():
        return column if is_unreadable.any() else values
    codes, cells = pd.factorize(column.where(is_unreadable))
    flags = [_FLAGS.get(cell.strip().lower()) for cell in cells]
    if not flags or None in flags or column.isin(["None", "none"]).any():
        return column
    return pd.Series(np.array([*flags, np.nan], object)[codes], column.index).infer_objects()


def parse(column: pd.Series, decimal: str = ".") -> tuple[pd.Series, pd.Series]:
    """A text column's numbers, and a mask of the cells that are neither a number nor missing."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    text = pd.Series(distinct, dtype=TEXT).str.strip()
    text = text.mask(text.str.lower().isin(MISSING_WORDS | {"none", "−"}))
    if not text.str.contains(r"\d").any():
        return pd.Series(np.nan, index=column.index), pd.Series(text.notna().to_numpy()[codes], index=column.index)
    if text.str.contains("[−$€£¥%(]|-$").any():
        cells = pa.array(text.str.replace("−", "-"))  # pandas would replace groups cell by cell, in Python.
        cells = pc.replace_substring_regex(cells, _LEDGER_NEGATIVE, r"-\1\2\3")
        text = pd.Series(pd.array(pc.replace_substring_regex(cells, _CURRENCY_OR_PERCENT, r"\1"), TEXT))
    readable = text.str.fullmatch(_WITH_DECIMAL_COMMA if decimal == "," else _WITH_DECIMAL_POINT, na=False)
    other_mark = "." if decimal == "," else ","
    grouping = f"[{other_mark}{_THOUSANDS_MARKS}]"
    plain = text.where(readable).str.replace(grouping, "", regex=True).str.replace(",", ".")
    values = pd.to_numeric(plain, errors="coerce").replace([np.inf, -np.inf], np.nan).to_numpy()  # 12E456 is a code.
    is_unreadable = text.notna().to_numpy() & pd.isna(values)
    return pd.Series(values[codes], index=column.index), pd.Series(is_unreadable[codes], index=column.index)


def refuse_stray_text(column: pd.Series, data_name: str) -> None:
    """Name the cell that keeps a column of numbers from being one."""
    for decimal in ".,":
        values, is_unreadable = parse(column, decimal)
        if is_unreadable.any() and values.count() >= _MIN_NUMBER_SHARE * (values.count() + is_unreadable.sum()):
            position = int(is_unreadable.to_numpy().argmax())
            raise DataError(
                f"Row {column.index[position]} of the {data_name} has {column.iloc[position]!r} in the number "
                f"column {column.name!r}; correct or empty that cell, or ",
                Remedy("ignore"),
                " or ",
                Remedy("categories"),
                " to include the column.",
            )


def refuse_misread_amounts(frame: pd.DataFrame, name: str, encoding: str, decimal: str) -> None:
    """In an encoding that was guessed from little else, Windows' signs for money come out as letters."""
    signs = "€£¥".encode("cp1252")
    misread = {letter: "$" for byte in signs if (letter := bytes([byte]).decode(encoding, "ignore")) not in "€£¥"}
    for column in text_column_names(frame):
        cells = frame[column].dropna().head(100)
        amounts = cells.str.translate(str.maketrans(misread))
        if len(examples := cells[amounts != cells]) and typed(amounts, decimal) is not amounts:
            raise DataError(
                f"Read as {encoding}, column {column!r} of {name} has cells such as {examples.iloc[0]!r}, which may be "
                "amounts in €, £ or ¥; save the file as UTF-8, or if they are, ",
                Remedy("encoding", "windows-1252"),
                ".",
            )


def refuse_totals(frame: pd.DataFrame, name: str) -> None:
    """A last row that sums up the others is no observation."""
    if len(frame) < 3:
        return
    last, numeric = frame.iloc[-1], frame.select_dtypes("number")
    if not any(isinstance(cell, str) and re.fullmatch(_TOTAL_WORDS, cell) for cell in last):
        return
    above = numeric.iloc[:-1]
    sums_up = any(
        np.isclose(summary, numeric.iloc[-1].to_numpy(float), rtol=1e-3).any()
        for summary in (above.sum().to_numpy(float), above.mean().to_numpy(float))
    )
    for column, cell in last.items():
        is_named_total = (
            isinstance(cell, str) and re.fullmatch(_TOTAL_WORDS, cell) and (frame[column] == cell).sum() == 1
        )
        if is_named_total and sums_up:
            raise DataError(
                f"Row {len(frame) - 1} of {name} has {cell!r} in column {column!r} and sums up the rows "
                "above it; delete that row."
            )
