"""Changing cells and deleting rows in an .xlsx file's own XML, so that all else in the workbook stays as it was.

Only what is known to be safe is done. Anything that might refer to a moved row raises `UnsafeEdit`.
"""

import copy
import io
import posixpath
import re
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lxml import etree
from openpyxl.utils import get_column_letter

_WORKBOOK = "xl/workbook.xml"
_LAST_ROW = 1_048_576
_AREA = re.compile(r"(\$?[A-Z]+\$?)(\d+)(?::(\$?[A-Z]+\$?)(\d+))?")
_CONSTANT = re.compile(r'"[^"]*"|-?[\d.]+')
_RANGE_ATTRIBUTES = ("ref", "sqref")
_MOVABLE = {
    *("sheetPr", "dimension", "sheetViews", "sheetFormatPr", "cols", "sheetData", "sheetProtection", "autoFilter"),
    *("sortState", "mergeCells", "phoneticPr", "conditionalFormatting", "dataValidations", "hyperlinks"),
    *("printOptions", "pageMargins", "pageSetup", "headerFooter", "ignoredErrors", "tableParts", "colBreaks"),
}
"""The parts of a sheet that name rows only in range attributes, or not at all."""
_PART_DESCRIPTIONS = {
    "drawing": "charts or pictures",
    "legacyDrawing": "comments or controls",
    "rowBreaks": "page breaks",
}
_FORMULAS = ("{*}f", "{*}formula", "{*}formula1", "{*}formula2", "{*}calculatedColumnFormula", "{*}totalsRowFormula")
_AFTER_CALCULATION = ("oleSize", "customWorkbookViews", "pivotCaches", "webPublishing", "fileRecoveryPr", "extLst")


class UnsafeEdit(Exception):
    """Its message completes "The file cannot be edited safely, because"."""


@dataclass(frozen=True)
class SheetEdits:
    """Rows and columns are counted from 1, as the sheet shows them."""

    sheet: str
    column: int
    values: Mapping[int, Any]
    donors: Mapping[int, int]
    """For some of the changed rows, another row whose cell already holds the value."""
    deleted: list[int]
    """In rising order."""


def edited(content: bytes, edits: SheetEdits) -> tuple[bytes, list[str]]:
    """The edited workbook, and notes."""
    book = zipfile.ZipFile(io.BytesIO(content))
    if _WORKBOOK not in book.namelist():
        raise UnsafeEdit("its parts are not laid out as Excel lays them out")
    workbook = _parse(book, _WORKBOOK)
    entry = next(element for element in workbook.iter("{*}sheet") if element.get("name") == edits.sheet)
    relationship_id = next(value for key, value in entry.items() if key.endswith("}id"))
    member = _related(book, _WORKBOOK)[relationship_id]
    sheet = _parse(book, member)
    if any(element.get("r") is None for element in sheet.iter("{*}row", "{*}c")):
        raise UnsafeEdit("its cells do not state their positions")
    tables = {name: _parse(book, name) for name in _related(book, member).values() if "/tables/" in name}
    names = [edits.sheet, *(table.get("displayName") for table in tables.values())]
    is_referenced = _has_formulas([sheet, *tables.values()]) or _is_mentioned(book, workbook, member, names=names)
    _set_cells(sheet, edits)
    parts = {member: sheet}
    notes = []
    if edits.deleted:
        _refuse_what_cannot_move(sheet, is_referenced)
        _delete_rows(sheet, edits.deleted)
        for part in (sheet, *tables.values()):
            _move_ranges(part, edits.deleted)
        parts |= tables
        if _move_built_in_names(workbook, entry, edits.deleted):
            parts[_WORKBOOK] = workbook
    elif is_referenced and edits.values:
        _recalculate_on_opening(workbook)
        parts[_WORKBOOK] = workbook
        notes.append("Formulas keep their old values until a spreadsheet program opens the workbook and recalculates.")
    written = {name: etree.tostring(part, encoding="UTF-8", standalone=True) for name, part in parts.items()}
    return with_members(book, written), notes


def with_members(book: zipfile.ZipFile, replaced: Mapping[str, bytes]) -> bytes:
    """A copy of the zip in which some members have other content."""
    written = io.BytesIO()
    with zipfile.ZipFile(written, "w") as after:
        for member in book.infolist():
            content = replaced[member.filename] if member.filename in replaced else book.read(member)
            after.writestr(zipfile.ZipInfo(member.filename, member.date_time), content, zipfile.ZIP_DEFLATED)
    return written.getvalue()


def _parse(book: zipfile.ZipFile, member: str) -> Any:
    return etree.fromstring(book.read(member), etree.XMLParser(resolve_entities=False, remove_comments=True))


def _related(book: zipfile.ZipFile, member: str) -> dict[str, str]:
    """The members that this one refers to, by relationship id."""
    folder, name = posixpath.split(member)
    relationships = f"{folder}/_rels/{name}.rels"
    if relationships not in book.namelist():
        return {}
    return {
        element.get("Id"): posixpath.normpath(posixpath.join(folder, element.get("Target"))).lstrip("/")
        for element in _parse(book, relationships)
        if element.get("TargetMode") != "External"
    }


def _has_formulas(parts: list[Any]) -> bool:
    """A constant, such as a drop-down's list, refers to no cell."""
    return any(not _CONSTANT.fullmatch(element.text or "") for part in parts for element in part.iter(*_FORMULAS))


def _is_mentioned(book: zipfile.ZipFile, workbook: Any, member: str, *, names: list[str]) -> bool:
    """Whether a formula, link, named range, chart or pivot table anywhere may refer to one of the `names`."""
    texts = [element.text or "" for element in workbook.iter("{*}definedName") if not _is_built_in(element)]
    for other in book.namelist():
        if re.fullmatch(r"xl/(worksheets|charts|pivotCache|drawings)/[^/]+\.xml", other):
            part = _parse(book, other)
            texts += [element.get("location", "") for element in part.iter("{*}hyperlink")]
            texts += [" ".join(element.attrib.values()) for element in part.iter("{*}worksheetSource")]
            if other != member:
                texts += [element.text or "" for element in part.iter(*_FORMULAS)]
    any_name = "|".join(re.escape(name).replace("'", "''?") for name in names)
    # INDIRECT can build any name, and a reference such as First:Last!A1 spans the sheets in between.
    mention = re.compile(rf"(?<!\w)({any_name})(?!\w)|INDIRECT\(|:[^!():,+*/-]+!", re.IGNORECASE)
    return any(map(mention.search, texts))


def _is_built_in(defined_name: Any) -> bool:
    return defined_name.get("name") in ("_xlnm._FilterDatabase", "_xlnm.Print_Area")


def _set_cells(sheet: Any, edits: SheetEdits) -> None:
    letter = get_column_letter(edits.column)
    wanted = {f"{letter}{row}" for row in (*edits.values, *edits.donors.values())}
    cells = {cell.get("r"): cell for cell in sheet.iter("{*}c") if cell.get("r") in wanted}
    if any(cell.find("{*}f") is not None for cell in cells.values()):
        raise UnsafeEdit("its labels are computed by formulas")
    before = {position: copy.deepcopy(cell) for position, cell in cells.items()}
    for row, value in edits.values.items():
        cell = cells[f"{letter}{row}"]
        if row in edits.donors:
            donor = before[f"{letter}{edits.donors[row]}"]
            cell.set("t", donor.get("t", "n"))
            cell[:] = list(copy.deepcopy(donor))
        else:
            _set_value(cell, value)


def _set_value(cell: Any, value: Any) -> None:
    prefix = cell.tag.removesuffix("c")
    cell[:] = []
    if isinstance(value, bool):
        cell.set("t", "b")
        etree.SubElement(cell, f"{prefix}v").text = str(int(value))
    elif isinstance(value, int | float):
        cell.set("t", "n")
        etree.SubElement(cell, f"{prefix}v").text = str(value)
    else:
        cell.set("t", "inlineStr")
        etree.SubElement(etree.SubElement(cell, f"{prefix}is"), f"{prefix}t").text = str(value)


def _refuse_what_cannot_move(sheet: Any, is_referenced: bool) -> None:
    for part in sheet:
        name = etree.QName(part).localname
        if name not in _MOVABLE and _may_name_rows(part):
            raise UnsafeEdit(f"its {_PART_DESCRIPTIONS.get(name, 'extensions')} would not move with the rows")
    if is_referenced:
        raise UnsafeEdit("formulas, charts or named ranges refer to rows that would move")


def _may_name_rows(part: Any) -> bool:
    """An extension that only holds settings, as Excel for Mac writes on each sheet, names none."""
    if etree.QName(part).localname != "extLst":
        return True
    return any((element.text or "").strip() or set(element.keys()) & set(_RANGE_ATTRIBUTES) for element in part.iter())


def _delete_rows(sheet: Any, deleted: list[int]) -> None:
    deleted_rows = set(deleted)
    merged = (_AREA.fullmatch(element.get("ref")) for element in sheet.iter("{*}mergeCell"))
    if any(area and int(area[2]) in deleted_rows and area[4] != area[2] for area in merged):
        raise UnsafeEdit("a dropped row holds the value of cells that are merged with other rows")
    for row in list(sheet.iter("{*}row")):
        number = int(row.get("r"))
        if number in deleted_rows:
            row.getparent().remove(row)
            continue
        moved = str(number - bisect_left(deleted, number))
        for element in (row, *row.iter("{*}c")):
            element.set("r", element.get("r").rstrip("0123456789") + moved)


def _move_ranges(part: Any, deleted: list[int]) -> None:
    """Links, filters, formats and the like follow their rows, and go when all their rows do."""
    for element in part.xpath("//*[(@ref or @sqref) and local-name() != 'selection']"):
        attribute = "ref" if "ref" in element.attrib else "sqref"
        ranges = _moved(element.get(attribute), deleted).split()
        parent = element.getparent()
        if ranges:
            element.set(attribute, " ".join(ranges))
        elif parent is None:
            raise UnsafeEdit("all the rows of one of its tables would go")
        else:
            parent.remove(element)
            if "count" in parent.attrib:
                parent.set("count", str(len(parent)))
            if len(parent) == 0:
                parent.getparent().remove(parent)


def _moved(ranges: str, deleted: list[int]) -> str:
    """The text with each range at its new place. One that has no row left is taken out."""

    def move(area: re.Match[str]) -> str:
        top, bottom = int(area[2]), int(area[4] or area[2])
        top -= bisect_left(deleted, top)
        if bottom != _LAST_ROW:
            bottom -= bisect_right(deleted, bottom)
        if bottom < top:
            return ""
        return f"{area[1]}{top}:{area[3]}{bottom}" if area[3] else f"{area[1]}{top}"

    return _AREA.sub(move, ranges)


def _move_built_in_names(workbook: Any, entry: Any, deleted: list[int]) -> bool:
    """Move the sheet's filter range and print area, and return whether it has either."""
    position = str(entry.getparent().index(entry))
    names = [
        element
        for element in workbook.iter("{*}definedName")
        if _is_built_in(element) and element.get("localSheetId") == position
    ]
    for name in names:
        name.text = re.sub(r"(?<=!)[$A-Z\d:]+", lambda area: _moved(area[0], deleted) or "#REF!", name.text)
    return bool(names)


def _recalculate_on_opening(workbook: Any) -> None:
    settings = workbook.find("{*}calcPr")
    if settings is None:
        later = [element for element in workbook if etree.QName(element).localname in _AFTER_CALCULATION]
        settings = workbook.makeelement(workbook.tag.removesuffix("workbook") + "calcPr")
        workbook.insert(workbook.index(later[0]) if later else len(workbook), settings)
    settings.set("fullCalcOnLoad", "1")
