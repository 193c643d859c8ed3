"""ARFF, the format of Weka and OpenML. Its lines are split and never converted, so each cell stays as it was typed.

liac-arff and SciPy cut decimals off an `integer` attribute, or round long keys to floats.
"""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, TextIO

from datablame.data import limits
from datablame.errors import DataError, listing
from datablame.remarks import Remark, Remedy

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_VALUE = rf"""(?:{_QUOTED}|[^\s,'"{{}}%][^\s,'"{{}}]*+)"""
_WEIGHT_AND_COMMENT = r"(?:\s*,?\s*\{[\d.eE+-]+\})?\s*(?:%.*)?\s*"
_ATTRIBUTE = re.compile(
    rf"\s*@attribute\s+(?P<name>{_QUOTED}|[^\s{{]+)\s*"
    rf"(?P<type>\{{(?P<values>(?:{_QUOTED}|[^}}])*+)\}}|(?:numeric|real|integer|string|date)\b)"
    rf"(?:\s+(?P<layout>{_QUOTED}|[^\s%]+))?",
    re.IGNORECASE,
)
_DENSE = re.compile(rf"()([ \t]*{_VALUE}?(?:[ \t]*,(?!\s*\{{)[ \t]*{_VALUE}?)*+)({_WEIGHT_AND_COMMENT})")
_SPARSE = re.compile(rf"(\s*\{{\s*)((?:\d+\s+{_VALUE}(?:\s*,\s*\d+\s+{_VALUE})*+)?)(\s*\}}{_WEIGHT_AND_COMMENT})")
_ITEM = re.compile(rf",((?:{_QUOTED}|[^,])*+)")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}
_DATE_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d"}
_DATE_FIELDS |= {"HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p"}
"""From Java's letters to those of `strptime`."""


@dataclass(frozen=True)
class Attribute:
    line: int
    declaration: re.Match[str]

    @property
    def name(self) -> str:
        return str(value_of(self.declaration["name"]))

    @cached_property
    def values(self) -> dict[str | None, str]:
        """A nominal one's values, each with its spelling. Any other has none."""
        listed = self.declaration["values"]
        return {value_of(cell): cell for cell in _ITEM.findall(f",{listed}")} if listed else {}

    def in_iso(self, value: str) -> str:
        """A date in the declared layout, which settles the order of day and month. Any other value stays as it is."""
        layout = re.sub(r"'(.*?)'|(\w)\2*", _strptime_field, str(value_of(self.declaration["layout"])))
        with suppress(ValueError):
            return str(datetime.strptime(value, layout)).removesuffix(" 00:00:00")
        return value

    @cached_property
    def implied(self) -> str:
        """The cell that a sparse record leaves out."""
        return next(iter(self.values.values()), "0").strip()


@dataclass
class Record:
    line: int
    opening: str
    """Empty unless it is sparse."""
    cells: dict[int, str]
    """By attribute, with their quotes and spaces."""
    closing: str

    def values(self, attributes: list[Attribute]) -> list[str | None]:
        return [value_of(self.cells.get(number, one.implied)) for number, one in enumerate(attributes)]


def split(lines: list[str], name: str) -> tuple[list[Attribute], Iterator[Record]]:
    statements = ((number, line) for number, line in enumerate(lines) if line.strip()[:1] not in ("", "%"))
    attributes: list[Attribute] = []
    for number, line in statements:
        if line.lstrip().lower().startswith("@data"):
            return attributes, (_record(*statement, len(attributes), name) for statement in statements)
        if declaration := _ATTRIBUTE.match(line):
            attributes.append(Attribute(number, declaration))
        elif not line.lstrip().lower().startswith("@relation"):
            raise _invalid(name, number, "it declares no numeric, nominal, string or date attribute")
    raise DataError(f"{name} is not valid ARFF; put @data between its attributes and its rows.")


def value_of(cell: str) -> str | None:
    cell = cell.strip()
    if cell[:1] in ("'", '"'):
        return re.sub(r"\\([0-7]{3}|u[0-9a-fA-F]{4}|.)", _unescaped, cell[1:-1])
    return None if cell in ("?", "") else cell


def as_cell(value: Any) -> str:
    if value is None:
        return "?"
    if re.fullmatch(r"[\w.+-]+", str(value)):
        return str(value)
    escaped = re.sub(r"['\\]", r"\\\g<0>", str(value))
    return "'" + escaped.replace("\n", r"\n").replace("\r", r"\r") + "'"


def as_csv(text: TextIO, name: str) -> tuple[TextIO, list[Remark]]:
    """The rows as CSV text, so that both give the same table, and notices."""
    attributes, records = split(list(text), name)
    nominal = {number: attribute for number, attribute in enumerate(attributes) if attribute.values}
    dates = [
        n for n, one in enumerate(attributes) if one.declaration["type"].lower() == "date" and one.declaration["layout"]
    ]
    table = io.StringIO(newline=None)
    writer = csv.writer(table)
    writer.writerow(attribute.name for attribute in attributes)
    for count, record in enumerate(records, 1):
        limits.check_shape(name, count, len(attributes))
        values = record.values(attributes)
        for number, attribute in nominal.items():
            if values[number] is not None and values[number] not in attribute.values:
                raise _invalid(name, record.line, f"{attribute.name!r} has no value {values[number]!r}")
        for number in dates:
            values[number] = (value := values[number]) and attributes[number].in_iso(value)
        writer.writerow(values)
    table.seek(0)
    # Nominal columns of digits, apart from the last, which is usually the label.
    codes = [one.name for one in attributes[:-1] if len(one.values) > 2 and all(str(v).isdigit() for v in one.values)]
    notice = f"{name}: read the nominal {listing(codes, 3)} as numbers; if they are codes, ", Remedy("categories"), "."
    return table, [Remark.notice("column", *notice)] if codes else []


def _record(number: int, line: str, width: int, name: str) -> Record:
    parts = _SPARSE.fullmatch(line) or _DENSE.fullmatch(line)
    if parts is None:
        raise _invalid(name, number, "a value with spaces, quotes or braces needs quotes around it")
    opening, body, closing = parts.groups()
    items = _ITEM.findall(f",{body}") if body or not opening else []
    pairs = (item.split(None, 1) for item in items) if opening else enumerate(items)
    cells = {int(position): cell for position, cell in pairs}
    if max(cells, default=0) >= width or not (opening or len(cells) == width):
        raise _invalid(name, number, f"its values do not match the {width:,} attributes")
    return Record(number, opening, cells, closing)


def _strptime_field(field: re.Match[str]) -> str:
    """Java puts literal text in quotes."""
    return field[1] or _DATE_FIELDS.get(field[0], field[0])


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) == 1:
        return _ESCAPES.get(code, code)
    return chr(int(code[1:], 16) if code[0] == "u" else int(code, 8))


def _invalid(name: str, number: int, reason: str) -> DataError:
    return DataError(f"{name} is not valid ARFF at line {number + 1:,}, since {reason}; correct that line.")
