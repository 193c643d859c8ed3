"""Corrections written into the file that the rows came in, or into a new file where that one cannot be edited."""

import io
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pyarrow import parquet

from datablame.data.io import arrow_files, delimited, statistics_files, table_files
from datablame.data.io.corrections import binary_files, from_scratch, text_files
from datablame.data.io.corrections.arrow_edits import edit_arrow_file
from datablame.data.io.corrections.edits import Edits, edited_source, record_numbers
from datablame.data.io.delimited_layout import layout_of
from datablame.data.io.source import Source, snapshot
from datablame.errors import OptionError, StorageError
from datablame.remarks import Remark

_READ_ONLY_SUFFIXES = (".xls", ".ods", *statistics_files.SAS)
_FILE_NAME = re.compile(
    r"(?P<stem>.+?)(?P<corrected>-corrected(-(?P<round>\d{1,4}))?( ?\(\d+\))?)?(?P<suffix>\.\w+(\.gz|\.bz2|\.xz)?)?",
    re.IGNORECASE | re.DOTALL,
)
"""An earlier export may have come back, with the `(1)` that a browser gives to a second download."""


@dataclass(frozen=True)
class Export:
    file_name: str
    content: Callable[[], bytes]
    notes: list[Remark]
    """How the file differs from the original beyond the edits, and why."""
    is_new_file: bool = False
    partitions: Sequence[str] | None = None
    """If the rows came as a folder of Parquet files, the columns that it was partitioned by."""

    def write_folder(self, path: Path) -> None:
        """It appears whole or not at all, and only where there is no folder or an empty one."""
        table = arrow_files.read(io.BytesIO(self.content()), self.file_name)
        columns = [name for name in self.partitions or () if name in table.column_names]
        try:
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as temporary:
                folder = Path(temporary) / "parts"
                parquet.write_to_dataset(
                    table, folder, columns, basename_template="part-{i}.parquet", use_threads=False
                )
                folder.replace(path)
        except OSError as error:
            raise StorageError(f"{path} could not be written ({error.strerror}); choose a new folder.") from error


def corrected(source: Source, edits: Edits) -> Source:
    """The source with the edits made. Its rows keep their ids."""
    edited = edited_source(source, edits)
    if source.original is None or not _is_editable(source):
        return edited
    export = exported(source, edits)
    original = snapshot(io.BytesIO(export.content()), source.original.reading)
    return replace(edited, original=original, notices=[*source.notices, *export.notes])


def exported(source: Source, edits: Edits, suffix: str | None = None) -> Export:
    """The corrected file. Where there is no file to edit, `suffix` may choose a format other than CSV."""
    name = file_name(source)
    if not _is_editable(source):
        return _export_new_file(source, edits, stem=name.rpartition(".")[0], suffix=suffix)
    if name.lower().endswith(table_files.EXCEL):
        return _export_workbook(source, edits, name)
    assert source.original is not None
    partitions = source.original.reading.partitions if name.lower().endswith(arrow_files.PARQUET) else None
    return Export(name, partial(_edit_file, source, edits), notes=[], partitions=partitions)


def file_name(source: Source) -> str:
    """A name for the corrected file. Rows that came in no file that can be written go out as CSV or NumPy arrays."""
    parts = _FILE_NAME.fullmatch(source.file or "data")
    assert parts is not None
    suffix = parts["suffix"] or ""
    if not _is_editable(source):
        suffix = ".csv" if source.array is None else ".npz"
    if parts["corrected"] is None:
        return f"{parts['stem']}-corrected{suffix}"
    return f"{parts['stem']}-corrected-{int(parts['round'] or 1) + 1}{suffix}"


def _is_editable(source: Source) -> bool:
    return source.original is not None and not _is_read_only(source)


def _is_read_only(source: Source) -> bool:
    return str(source.file).lower().endswith(_READ_ONLY_SUFFIXES)


def _edit_file(source: Source, edits: Edits) -> bytes:
    assert source.original is not None
    name = str(source.file).lower()
    if name.endswith(arrow_files.SUFFIXES):
        return edit_arrow_file(source.original.stream(), name, edits, source.columns_in_file)
    if name.endswith(statistics_files.SUFFIXES):
        return binary_files.edit_statistics_file(source.original.stream(), name, edits)
    if name.endswith(".zip"):
        return binary_files.edit_class_folders(source.original.stream(), source.frame[source.label], edits)
    if name.endswith(".npz"):
        return binary_files.edit_npz(source.original.stream(), name, edits, source.label)
    return text_files.edit_text_file(source, edits)


def _export_workbook(source: Source, edits: Edits, name: str) -> Export:
    """The workbook edited in place if that is safe, or else a new one with the sheet's values."""
    from datablame.data.io.corrections import workbook_xml  # It imports openpyxl, which is slow to load.
    from datablame.data.io.corrections.workbook_parts import UnsafeEdit

    assert source.original is not None
    stream, reading = source.original.stream(), source.original.reading
    sheets = table_files.read_sheets(stream, name)
    title = table_files.choose_sheet(sheets, reading.sheet, name=name, data_name="saved data")
    text = table_files.sheet_as_text(sheets[title])
    layout = layout_of(text, name, reading.header, is_converted=True)
    record_of_row = record_numbers([is_row for _, is_row in delimited.records(text, layout)], len(source.frame))
    fields = text_files.field_numbers(text, layout, source.columns_in_file)
    edits = edits.located({column: number + 1 for column, number in fields.items()})
    rows = [number + 1 for number in record_of_row]
    try:
        content, notes = workbook_xml.edited(stream.getvalue(), title, edits, rows, layout.skipped + 1)
    except UnsafeEdit as reason:
        cells = sheets[title].rename(columns=lambda number: number + 1).astype(object)
        for column in edits.cells:
            new = edits.new_cells(column, cells[column].iloc[record_of_row].tolist().__getitem__)
            cells.loc[[record_of_row[row] for row in new], column] = list(new.values())
        cells = cells.drop(index=[record_of_row[row] for row in edits.drop], columns=list(edits.drop_columns))
        write = partial(from_scratch.workbook, cells.to_numpy(), title, macro_enabled=name.lower().endswith(".xlsm"))
        return Export(name, write, notes=[_new_file_note(source, str(reason))], is_new_file=True)
    return Export(name, lambda: content, notes)


def _export_new_file(source: Source, edits: Edits, *, stem: str, suffix: str | None) -> Export:
    # As objects, whole numbers stay whole beside a new gap.
    whole = [name for name in edits.cells if name in source.frame and source.frame[name].dtype.kind in "iu"]
    edited = edited_source(replace(source, frame=source.frame.astype(dict.fromkeys(whole, object))), edits)
    if source.array is not None:
        return Export(f"{stem}.npz", partial(from_scratch.arrays, edited), notes=[], is_new_file=True)
    table = from_scratch.table_of(edited)
    notes = [_new_file_note(source, "its format can only be read")] if _is_read_only(source) else []
    if suffix in arrow_files.SUFFIXES:
        write = partial(from_scratch.arrow_file, table, name=suffix)
        return Export(f"{stem}{suffix}", write, notes, is_new_file=True)
    formula = from_scratch.first_formula(table)
    if suffix == ".xlsx" and not from_scratch.fits_a_sheet(table):
        raise OptionError("The table has too many rows, or text that no workbook can hold; export it as .csv.")
    # A workbook can mark text as text, so it is the safer default for text that looks like a formula.
    if suffix == ".xlsx" or (suffix is None and formula is not None and from_scratch.fits_a_sheet(table)):
        rows = [table.columns.tolist(), *table.itertuples(index=False)]
        return Export(f"{stem}.xlsx", partial(from_scratch.workbook, rows), notes, is_new_file=True)
    if formula is not None:
        risk = f"Text such as {formula[:40]!r} is written as it is, and a spreadsheet would run it as a formula; "
        notes.append(Remark.note("file", risk, "import the columns as text there, or export to .xlsx."))
    return Export(f"{stem}.csv", partial(from_scratch.csv, table), notes, is_new_file=True)


def _new_file_note(source: Source, reason: str) -> Remark:
    return Remark.note(
        "file",
        f"{source.file} cannot be edited safely, because {reason}. The corrected table is a new file of its values, "
        "without formulas, formatting or other sheets.",
    )
