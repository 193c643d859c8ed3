"""Deleting a sheet's rows and columns, so that links, formats, tables, comments and names follow their cells."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lxml import etree
from openpyxl.utils import column_index_from_string, get_column_letter, range_boundaries

from datablame.data.io.corrections.workbook_parts import WORKBOOK, Parts, UnsafeEdit, remove

_REFERENCE = re.compile(r"('(?:[^']|'')+'|[\w.]+)!((?:\$?[A-Z]{0,3}\$?\d*:?){1,2})(?=,|$)")
_MOVABLE = {
    *("sheetPr", "dimension", "sheetViews", "sheetFormatPr", "cols", "sheetData", "sheetProtection", "autoFilter"),
    *("sortState", "mergeCells", "phoneticPr", "conditionalFormatting", "dataValidations", "hyperlinks"),
    *("printOptions", "pageMargins", "pageSetup", "headerFooter", "ignoredErrors", "tableParts", "colBreaks"),
    *("rowBreaks", "protectedRanges", "customSheetViews", "sheetCalcPr", "picture", "legacyDrawingHF"),
    *("legacyDrawing", "drawing"),
}
"""The parts of a sheet whose cells, if they name any, are moved here."""


@dataclass(frozen=True)
class Axis:
    """The rows or the columns of a sheet, counted from 1."""

    deleted: list[int]
    """In rising order."""
    last: int
    pattern: str
    parse: Callable[[str], int]
    spell: Callable[[int], str]

    def moved(self, number: int) -> int:
        """For one that is deleted, the place of the next that is not."""
        return number - bisect_left(self.deleted, number)

    def has_lost(self, number: int) -> bool:
        return self.moved(number) == self.moved(number + 1)

    def span(self, first: int, last: int) -> tuple[int, int] | None:
        """None if nothing is left of it."""
        first, last = self.moved(first), last if last == self.last else last - bisect_right(self.deleted, last)
        return (first, last) if first <= last else None

    def area(self, text: str) -> str:
        """Such as `$A$2:$C$9`, `B:B` or `$1:$1`, at its new place. Empty if nothing is left of it."""
        ends = re.findall(self.pattern, text)
        if not ends:
            return text
        new_ends = iter(span := self.span(self.parse(ends[0]), self.parse(ends[-1])) or ())
        return re.sub(self.pattern, lambda _: self.spell(next(new_ends)), text) if span else ""


def is_plain_reference(text: str) -> bool:
    """Whether a name or a link only lists cells, and so can follow them."""
    return not _REFERENCE.sub("", text).strip(",")


def delete(parts: Parts, member: str, title: str, *, rows: list[int], columns: list[int], table: range) -> None:
    """Rows and columns count from 1, in rising order. The `table` is the rows of the header and the data."""
    down = Axis(rows, 1_048_576, r"\d+", int, str)
    across = Axis(columns, 16_384, r"[A-Z]+", column_index_from_string, get_column_letter)
    sheet = parts[member]
    tables = [parts[name] for name in parts.related(member, "table").values()]
    comments = [parts[name] for name in parts.related(member, "comments", "threadedComment").values()]
    _refuse_what_cannot_move(sheet, down)
    _delete_cells(sheet, down, across, table)
    for part in (sheet, *tables):
        _move_columns(part, across)
    for part in (sheet, *tables, *comments):
        _move_ranges(part, down, across)
    for part in comments:
        writers = {comment.get("authorId") for comment in part.iter("{*}comment")}
        for number, author in enumerate(part.iter("{*}author")):
            author.text = author.text if str(number) in writers else None
    for kind, axis in (("rowBreaks", down), ("colBreaks", across)):
        for page_break in sheet.iterfind(f".//{{*}}{kind}/{{*}}brk"):
            page_break.set("id", str(axis.moved(int(page_break.get("id", 0)) + 1) - 1))
    for name in parts.related(member, "drawing", "vmlDrawing").values():
        _move_drawings(parts[name], down, across)

    def moved(reference: re.Match[str]) -> str:
        if reference[1].strip("'").replace("''", "'").casefold() != title.casefold() or not reference[2]:
            return reference[0]
        return f"{reference[1]}!{across.area(down.area(reference[2])) or '#REF!'}"

    for name in parts[WORKBOOK].iter("{*}definedName"):
        name.text = _REFERENCE.sub(moved, name.text or "")
    for other in parts.related(WORKBOOK, "worksheet").values():
        for link in parts[other].iterfind("{*}hyperlinks/{*}hyperlink[@location]"):
            link.set("location", _REFERENCE.sub(moved, link.get("location")))


def _refuse_what_cannot_move(sheet: Any, down: Axis) -> None:
    for part in sheet:
        name = etree.QName(part).localname
        # An extension that only holds settings, as Excel for Mac writes on each sheet, names no cell.
        names_cells = any((one.text or "").strip() or {"ref", "sqref"} & set(one.keys()) for one in part.iter())
        if name not in _MOVABLE and (name != "extLst" or names_cells):
            raise UnsafeEdit("its controls or extensions would not move with the cells")
    for merged in sheet.iter("{*}mergeCell"):
        _, top, _, bottom = range_boundaries(merged.get("ref"))
        if top is not None and down.has_lost(top) and down.span(top, bottom):
            raise UnsafeEdit("a dropped row holds the value of cells that are merged with other rows")


def _delete_cells(sheet: Any, down: Axis, across: Axis, table: range) -> None:
    for row in list(sheet.iterfind("{*}sheetData/{*}row")):
        number = int(row.get("r"))
        if down.has_lost(number):
            row.getparent().remove(row)
            continue
        cells = {column_of(cell): cell for cell in row.iter("{*}c")}
        gone = {column for column in across.deleted if column in cells}
        filled = [column for column, cell in cells.items() if len(cell)]
        if number not in table and len(filled) == 1 and filled[0] in gone:  # A title or a footnote moves over.
            gone = (gone | {column for column in cells if across.moved(column) == across.moved(filled[0])}) - {*filled}
        row.set("r", str(down.moved(number)))
        if across.deleted:
            row.attrib.pop("spans", None)
        for column, cell in cells.items():
            if column in gone:
                row.remove(cell)
            else:
                cell.set("r", get_column_letter(across.moved(column)) + row.get("r"))


def column_of(cell: Any) -> int:
    return int(column_index_from_string(cell.get("r").rstrip("0123456789")))


def _move_columns(part: Any, across: Axis) -> None:
    """Widths, filters and a table's own columns, which name a column by its number."""
    for width in list(part.iter("{*}col")):
        if span := across.span(int(width.get("min")), int(width.get("max"))):
            width.attrib.update({"min": str(span[0]), "max": str(span[1])})
        else:
            remove(width)
    for rule in list(part.iter("{*}filterColumn")):
        left = range_boundaries(rule.getparent().get("ref"))[0] or 1
        column = left + int(rule.get("colId"))
        rule.set("colId", str(across.moved(column) - across.moved(left)))
        if across.has_lost(column):
            remove(rule)
    for offset, column in enumerate(list(part.iter("{*}tableColumn"))):
        if across.has_lost(range_boundaries(part.get("ref"))[0] + offset):
            remove(column)


def _move_ranges(part: Any, down: Axis, across: Axis) -> None:
    """Links, filters, formats and the like follow their cells, and go when all their cells do."""
    for element in part.xpath("//*[(@ref or @sqref) and local-name() != 'selection']")[::-1]:
        attribute = "ref" if "ref" in element.attrib else "sqref"
        areas = " ".join(filter(None, (across.area(down.area(area)) for area in element.get(attribute).split())))
        if areas:
            element.set(attribute, areas)
        elif element is part:
            raise UnsafeEdit("the whole of one of its tables would go")
        elif element.getparent() is not None:
            remove(element)


def _move_drawings(drawing: Any, down: Axis, across: Axis) -> None:
    """Pictures and the boxes of comments, which count rows and columns from 0."""
    for note in list(drawing.iter("{*}ClientData")):
        if note.get("ObjectType") != "Note":
            raise UnsafeEdit("its controls would not move with the cells")
        if down.has_lost(int(note.findtext("{*}Row")) + 1) or across.has_lost(int(note.findtext("{*}Column")) + 1):
            drawing.remove(note.getparent())
        for box in note.iter("{*}Anchor"):  # Column, offset, row and offset, for each of two corners.
            numbers = zip(map(int, box.text.split(",")), (across, None, down, None) * 2, strict=True)
            box.text = ", ".join(str(axis.moved(number + 1) - 1 if axis else number) for number, axis in numbers)
    for corner in drawing.iter("{*}from"):
        if down.has_lost(int(corner.findtext("{*}row")) + 1) or across.has_lost(int(corner.findtext("{*}col")) + 1):
            raise UnsafeEdit("a picture or a chart starts in a cell that is dropped")
    for axis, tags in ((down, ("{*}row", "{*}Row")), (across, ("{*}col", "{*}Column"))):
        for position in drawing.iter(*tags):
            position.text = str(axis.moved(int(position.text) + 1) - 1)
