"""Editing a sheet in an .xlsx file's own XML, so that all else in the workbook stays as it was.

Only what is known to be safe is done. A formula or a chart keeps a copy of the cells that it reads, so deleting cells
that one may read raises `UnsafeEdit`.
"""

import copy
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from lxml import etree
from openpyxl.utils import get_column_letter

from datablame.data.io.corrections import workbook_deletion
from datablame.data.io.corrections.edits import Edits
from datablame.data.io.corrections.workbook_deletion import column_of, is_plain_reference
from datablame.data.io.corrections.workbook_parts import WORKBOOK, Parts, UnsafeEdit, remove
from datablame.remarks import Remark

_CONSTANT = re.compile(r'"[^"]*"|-?[\d.]+')
_FORMULAS = ("{*}f", "{*}formula", "{*}formula1", "{*}formula2", "{*}calculatedColumnFormula", "{*}totalsRowFormula")
_AFTER_CALCULATION = ("oleSize", "customWorkbookViews", "pivotCaches", "webPublishing", "fileRecoveryPr", "extLst")
_STALE = "Formulas keep their old values until a spreadsheet program opens the workbook and recalculates."


def edited(content: bytes, title: str, edits: Edits, rows: Sequence[int], first_row: int) -> tuple[bytes, list[Remark]]:
    """The edited workbook, and notes. The edits' columns, the source's `rows` and `first_row` count from 1."""
    parts = Parts(content)
    entry = next(element for element in parts[WORKBOOK].iter("{*}sheet") if element.get("name") == title)
    member = parts.related(WORKBOOK, "worksheet")[_relationship_id(entry)]
    sheet = parts[member]
    if any(element.get("r") is None for element in sheet.iter("{*}row", "{*}c")):
        raise UnsafeEdit("its cells do not state their positions")
    is_read, has_formulas = _is_read(parts, member, title), sheet.find(".//{*}f") is not None
    texts_before = _texts(parts, sheet)
    _set_cells(sheet, edits, rows)
    if edits.drop or edits.drop_columns:
        if is_read:
            raise UnsafeEdit("formulas, charts or named formulas refer to cells that would move")
        columns: list[Any] = list(edits.drop_columns)
        dropped = sorted(rows[row] for row in edits.drop)
        table = range(first_row, rows[-1] + 1)
        workbook_deletion.delete(parts, member, title, rows=dropped, columns=sorted(columns), table=table)
        if has_formulas:  # It lists their old places, and Excel makes it anew.
            parts.remove_related(WORKBOOK, "calcChain")
    _remove_traces(parts, member, texts_before - _texts(parts, sheet))
    if not (is_read and edits.cells):
        return parts.to_bytes(), []
    _recalculate_on_opening(parts[WORKBOOK])
    return parts.to_bytes(), [Remark.note("file", _STALE)]


def _relationship_id(element: Any) -> str:
    return next((str(value) for key, value in element.items() if key.endswith("}id")), "")


def _is_read(parts: Parts, member: str, title: str) -> bool:
    """Whether a formula, chart or pivot table anywhere may read the sheet. A constant, such as a list, reads none."""
    tables = [parts[name] for name in parts.related(member, "table").values()]
    own = (element.text or "" for part in (parts[member], *tables) for element in part.iter(*_FORMULAS))
    if not all(map(_CONSTANT.fullmatch, own)):
        return True
    defined = [(name.get("name"), name.text or "") for name in parts[WORKBOOK].iter("{*}definedName")]
    aliases = [name for name, text in defined if _mention([title]).search(text)]
    texts = [text for _, text in defined if not is_plain_reference(text) and "#REF!" not in text]
    for other in parts.names:
        if re.fullmatch(r"xl/(worksheets|charts|pivotCache|drawings)/[^/]+\.xml", other) and other != member:
            texts += [" ".join(element.attrib.values()) for element in parts[other].iter("{*}worksheetSource")]
            texts += [element.text or "" for element in parts[other].iter(*_FORMULAS)]
    return any(map(_mention([title, *aliases, *(table.get("displayName") for table in tables)]).search, texts))


def _mention(names: list[str]) -> re.Pattern[str]:
    """INDIRECT can build any name, and a reference such as First:Last!A1 spans the sheets in between."""
    any_name = "|".join(re.escape(name).replace("'", "''?") for name in names)
    return re.compile(rf"(?<!\w)({any_name})(?!\w)|INDIRECT\(|:[^!():,+*/-]+!", re.IGNORECASE)


def _set_cells(sheet: Any, edits: Edits, rows: Sequence[int]) -> None:
    row_elements = {int(row.get("r")): row for row in sheet.iterfind("{*}sheetData/{*}row")}
    prefix = sheet.tag.removesuffix("worksheet")

    def cell_at(column: Any, row: int) -> Any:
        cells, place = row_elements[rows[row]], f"{get_column_letter(column)}{rows[row]}"
        cell = cells.find(f"{{*}}c[@r='{place}']")
        if cell is None:
            cell = cells.makeelement(f"{prefix}c", r=place)
            cells.insert(sum(column_of(other) < column for other in cells.iter("{*}c")), cell)
        if cell.find("{*}f") is not None:
            raise UnsafeEdit("the cells to change are computed by formulas")
        return cell

    def copy_of(column: Any, row: int) -> Any:
        return copy.deepcopy(cell_at(column, row))

    emptied = set()
    for column in edits.cells:
        for row, new in edits.new_cells(column, partial(copy_of, column), partial(_as_cell, prefix)).items():
            cell = cell_at(column, row)
            cell.set("t", new.get("t", "n"))
            cell[:] = list(new)
            if len(cell) == 0:
                emptied.add(cell.get("r"))
    for link in [link for link in sheet.iter("{*}hyperlink") if link.get("ref") in emptied]:
        remove(link)


def _as_cell(prefix: str, value: Any) -> Any:
    cell = etree.Element(f"{prefix}c", t="b" if isinstance(value, bool) else "n")
    if isinstance(value, int | float):
        etree.SubElement(cell, f"{prefix}v").text = str(int(value) if isinstance(value, bool) else value)
    elif value is not None:
        cell.set("t", "inlineStr")
        text = etree.SubElement(etree.SubElement(cell, f"{prefix}is"), f"{prefix}t")
        text.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
        text.text = str(value)
    return cell


def _string_numbers(sheet: Any) -> set[int]:
    """The places in the workbook's list of shared strings that the sheet's cells point to."""
    return {int(value.text) for value in sheet.iterfind("{*}sheetData/{*}row/{*}c[@t='s']/{*}v") if value.text}


def _shared_strings(parts: Parts) -> Mapping[int, Any]:
    lists = parts.related(WORKBOOK, "sharedStrings").values()
    return dict(enumerate(string for name in lists for string in parts[name].iter("{*}si")))


def _texts(parts: Parts, sheet: Any) -> set[str]:
    strings = _shared_strings(parts)
    cells = [strings[number] for number in _string_numbers(sheet) if number in strings]
    cells += [cell for cell in sheet.iter("{*}c") if cell.get("t") != "s"]
    return {"".join(cell.itertext()) for cell in cells}


def _remove_traces(parts: Parts, member: str, texts_gone: set[str]) -> None:
    """A workbook keeps a cell's text and its link apart from the cell, where they would outlive it."""
    sheets = parts.related(WORKBOOK, "worksheet", "xlMacrosheet").values()
    used = set[int]().union(*(_string_numbers(parts[name]) for name in sheets))
    for number, string in _shared_strings(parts).items():
        if number not in used:  # It stays as an empty one, so that no other cell has to point elsewhere.
            string[:] = [string.makeelement(string.tag.removesuffix("si") + "t")]
    linked = {_relationship_id(link) for link in parts[member].iter("{*}hyperlink")}
    for relationship in parts.relationships(member):
        if relationship.get("Type").endswith("/hyperlink") and relationship.get("Id") not in linked:
            remove(relationship)
    for name in (member, *parts.related(member, "table").values()):
        for choice in [choice for choice in parts[name].iter("{*}filter") if choice.get("val") in texts_gone]:
            remove(choice)
    if texts_gone:
        parts.remove_related("", "thumbnail")


def _recalculate_on_opening(workbook: Any) -> None:
    settings = workbook.find("{*}calcPr")
    if settings is None:
        later = [element for element in workbook if etree.QName(element).localname in _AFTER_CALCULATION]
        settings = workbook.makeelement(workbook.tag.removesuffix("workbook") + "calcPr")
        workbook.insert(workbook.index(later[0]) if later else len(workbook), settings)
    settings.set("fullCalcOnLoad", "1")
