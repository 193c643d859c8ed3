"""The file of a saved study: a zip of `study.json`, tables as Parquet, arrays as NumPy files, and models.

docs/storage.md describes the format. A change to it needs a new `FORMAT` and a step in `migrations.py`.
"""

import io
import json
import shutil
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from pyarrow import ArrowException, BufferReader, parquet
from scipy import sparse

from datablame import remarks
from datablame.data import limits
from datablame.data.frames import Native
from datablame.data.io.source import SIDE_TABLES, OriginalFile, Reading, Source, snapshot
from datablame.errors import Error, StorageError, TooLargeError, first_line
from datablame.store import migrations
from datablame.store.atomic_files import atomic_write

FORMAT = 2
SUFFIX = ".datablame"
MAX_UNPACKED_BYTES = 16_000_000_000
"""Twice the largest archive of pictures, since a study holds both that and the rows."""
_GAPS = np.array([np.nan, None, pd.NA, pd.NaT], object)
_UNWRITABLE = (ArrowException, TypeError, ValueError)


@dataclass(frozen=True)
class Archive:
    settings: dict[str, Any]
    sources: dict[str, Source]
    files: dict[str, bytes]
    """Models and whatever else the layers above serialise themselves, by file name."""


def write(path: Path, archive: Archive) -> None:
    try:
        with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as bundle:
            sources = {name: _write_source(bundle, name, source) for name, source in archive.sources.items()}
            for name, content in archive.files.items():
                method = zipfile.ZIP_STORED if name.endswith(".zip") else zipfile.ZIP_DEFLATED
                bundle.writestr(f"files/{name}", content, method, compresslevel=1)
            manifest = {"format": FORMAT, "settings": archive.settings, "sources": sources}
            bundle.writestr("study.json", json.dumps(manifest, indent=1, default=_json_default))
    except _UNWRITABLE as error:
        raise StorageError(f"A column cannot be saved ({first_line(error)}); convert it to text or numbers.") from error
    except OSError as error:
        raise StorageError(
            f"The study could not be saved to {path} ({error.strerror}); free some space or choose another place."
        ) from error


def read(path: Path, stays: bool = False) -> Archive:
    """If the file `stays` where it is, the original data files are left in it until they are needed."""
    if not path.is_file():
        raise StorageError(f"There is no saved study at {path}; check the path.")
    try:
        with zipfile.ZipFile(path) as bundle:
            if sum(member.file_size for member in bundle.infolist()) > MAX_UNPACKED_BYTES:
                raise TooLargeError(f"{path.name} unpacks to over {MAX_UNPACKED_BYTES / 1e9:.0f} GB; use less data.")
            manifest = json.loads(bundle.read("study.json"))
            if manifest["format"] > FORMAT:
                raise StorageError(f"{path.name} was saved by a newer datablame; upgrade to open it.")
            manifest = migrations.current_manifest(manifest)
            sources = {
                name: _read_source(bundle, name, description, stays=stays)
                for name, description in manifest["sources"].items()
            }
            members = [member for member in bundle.namelist() if member.startswith("files/")]
            files = {member.removeprefix("files/"): bundle.read(member) for member in members}
            return Archive(manifest["settings"], sources, files)
    except Error:
        raise
    except Exception as error:  # Zip, JSON, Parquet and NumPy each fail in their own way.
        raise StorageError(
            f"{path.name} is not a saved study, or is damaged ({first_line(error)}); use another copy."
        ) from error


def peek(path: Path) -> dict[str, Any]:
    """A study's settings alone, or none if it cannot be read."""
    try:
        with zipfile.ZipFile(path) as bundle:
            return dict(json.loads(bundle.read("study.json"))["settings"])
    except (OSError, KeyError, ValueError, zipfile.BadZipFile):
        return {}


def member_names(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as bundle:
        return bundle.namelist()


def _write_source(bundle: zipfile.ZipFile, name: str, source: Source) -> dict[str, Any]:
    """Writes the source's members, and returns its description for `study.json`."""
    description = _write_table(bundle, name, source.frame)
    description.update(label=source.label, file=source.file, pictures=source.pictures, native=asdict(source.native))
    description["remarks"] = json.loads(remarks.to_json(source.notices))
    description["original"] = None
    if source.original is not None:
        with bundle.open(f"{name}.original", "w", force_zip64=True) as stream:
            source.original.copy_to(stream)
        description["original"] = {"checksum": source.original.checksum, **asdict(source.original.reading)}
    if source.array is not None:
        with bundle.open(f"{name}.npz", "w", force_zip64=True) as stream:
            _write_array(stream, source.array)
    for part, table in source.side_tables().items():
        description[part] = _write_source(bundle, f"{name}-{part}", Source(table))
    return description


def _read_source(bundle: zipfile.ZipFile, name: str, description: dict[str, Any], *, stays: bool) -> Source:
    """If the zip file `stays` where it is, the original data file is left in it until it is needed."""

    def read_part(part: str) -> pd.DataFrame | None:
        return _read_table(bundle, f"{name}-{part}", description[part]) if description.get(part) else None

    frame, native = _read_table(bundle, name, description), description["native"]
    types = tuple((from_json(column), dtype) for column, dtype in native["types"])
    original = None
    if description["original"]:
        original = _read_original(bundle, f"{name}.original", description["original"], stays=stays)
    return Source(
        frame=frame,
        array=_read_array(bundle.read(f"{name}.npz")) if f"{name}.npz" in bundle.namelist() else None,
        label=from_json(description["label"]),
        file=description["file"],
        notices=remarks.from_json(json.dumps(description["remarks"])),
        original=original,
        pictures=description["pictures"],
        native=Native(native["is_polars"], types, tuple(native["with_nan"])),
        **{part: read_part(part) for part in SIDE_TABLES},
    )


def from_json(stored: Any) -> Any:
    """JSON gives back a tuple as a list."""
    return tuple(stored) if isinstance(stored, list) else stored


def _json_default(value: object) -> object:
    """What is written for a value that JSON has no type for."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def _write_table(bundle: zipfile.ZipFile, name: str, table: pd.DataFrame) -> dict[str, Any]:
    """Parquet wants text for names, and one type and one kind of gap for each column. A DataFrame promises none.

    A model can tell those gaps apart, and goes by the order of a column's categories, so both are written beside it.
    """
    frame = table.set_axis([str(position) for position in range(table.shape[1])], axis=1)
    frame.attrs = {}
    fills = {column: [dtype.fill_value] for column, dtype in frame.dtypes.items() if isinstance(dtype, pd.SparseDtype)}
    for column in fills:
        frame[column] = frame[column].sparse.to_dense()
    object_columns = [column for column in frame if frame[column].dtype == object]
    json_columns = [column for column in object_columns if pd.api.types.infer_dtype(frame[column]).startswith("mixed")]
    gaps = {column: _gap_kinds(frame[column]) for column in object_columns if frame[column].hasnans}
    for column in gaps:
        frame[column] = frame[column].where(frame[column].notna(), None)
    for column in json_columns:
        frame[column] = frame[column].map(lambda cell: json.dumps(cell, default=_json_default))
    categories = {}
    for column in frame.select_dtypes("category"):
        cells = frame[column].cat
        values = pd.DataFrame({"value": pd.Series(cells.categories, dtype=cells.categories.dtype)})
        categories[column] = _write_table(bundle, f"{name}-categories-{column}", values) | {"ordered": cells.ordered}
        frame[column] = cells.codes
    levels = [f"index {level}" for level in range(frame.index.nlevels)]
    with bundle.open(f"{name}.parquet", "w", force_zip64=True) as stream:
        try:
            frame.rename_axis(levels).to_parquet(stream, compression="zstd", row_group_size=100_000)
        except _UNWRITABLE:
            _refuse_unwritable_column(frame, table.columns)
            raise
    return {
        "columns": table.columns.tolist(),
        "index": list(table.index.names),
        "object_columns": object_columns,
        "json_columns": json_columns,
        "categories": categories,
        "gaps": _write_table(bundle, f"{name}-gaps", pd.DataFrame(gaps)) if gaps else None,
        "fills": _write_table(bundle, f"{name}-fills", pd.DataFrame(fills)) if fills else None,
    }


def _refuse_unwritable_column(frame: pd.DataFrame, names: pd.Index) -> None:
    """Parquet's own error has the column's position, and not the user's name for it."""
    for name, column in zip(names, frame, strict=True):
        try:
            frame[column].to_frame(str(name)).to_parquet(index=False)
        except _UNWRITABLE as error:
            raise StorageError(
                f"The column {name!r} cannot be saved ({first_line(error)}); convert it to text or numbers."
            ) from error


def _gap_kinds(column: pd.Series) -> Any:
    """For each gap its position in `_GAPS`, and for any other cell -1."""
    kinds, is_gap = np.full(len(column), -1, np.int8), column.isna().to_numpy()
    positions = {type(gap): position for position, gap in enumerate(_GAPS)}
    kinds[is_gap] = [positions.get(type(gap), 0) for gap in column[is_gap]]
    return kinds


def _read_table(bundle: zipfile.ZipFile, name: str, description: dict[str, Any]) -> pd.DataFrame:
    file = parquet.ParquetFile(BufferReader(bundle.read(f"{name}.parquet")))
    limits.check_shape("The saved study", file.metadata.num_rows, file.metadata.num_columns - len(description["index"]))
    frame = file.read().to_pandas(split_blocks=True, self_destruct=True, integer_object_nulls=True)
    del file
    gaps = _read_table(bundle, f"{name}-gaps", description["gaps"]) if description.get("gaps") else {}
    for column in description["object_columns"]:
        cells = frame[column].to_numpy(object, copy=True)
        if column in description["json_columns"]:
            cells = np.fromiter(map(json.loads, cells), object, len(cells))
        if column in gaps:
            kinds = gaps[column].to_numpy()
            cells[kinds >= 0] = _GAPS[kinds[kinds >= 0]]
        frame[column] = pd.Series(cells, frame.index, object)
    for column, part in description.get("categories", {}).items():
        values = _read_table(bundle, f"{name}-categories-{column}", part)["value"]
        frame[column] = pd.Categorical.from_codes(
            frame[column], pd.Index(values, dtype=values.dtype).rename(None), part["ordered"]
        )
    fills = _read_table(bundle, f"{name}-fills", description["fills"]) if description.get("fills") else pd.DataFrame()
    for column, [fill] in fills.to_dict("list").items():
        frame[column] = pd.arrays.SparseArray(frame[column], fill_value=fill)
    for column in description.get("binned_columns", ()):  # Format 1 has these as intervals.
        frame[column] = frame[column].astype(pd.CategoricalDtype(ordered=True))
    frame = frame.set_axis([from_json(column) for column in description["columns"]], axis=1)
    return frame.rename_axis(description["index"])


def _write_array(stream: IO[bytes], array: Any) -> None:
    if sparse.issparse(array):
        sparse.save_npz(stream, array)
    elif array.dtype == object:
        np.savez(stream, json=json.dumps(array.tolist(), default=_json_default))
    else:
        np.savez(stream, dense=array)


def _read_array(content: bytes) -> Any:
    stored = np.load(io.BytesIO(content), allow_pickle=False)
    if "json" in stored:
        return np.array(json.loads(stored["json"].item()), dtype=object)
    if "dense" in stored:
        return stored["dense"]
    return sparse.load_npz(io.BytesIO(content))


def _read_original(bundle: zipfile.ZipFile, member: str, description: dict[str, Any], *, stays: bool) -> OriginalFile:
    reading = Reading(**{name: value for name, value in description.items() if name != "checksum"})
    if not stays:
        with bundle.open(member) as stream:
            return snapshot(stream, reading)
    path = str(bundle.filename)

    def copy_to(target: IO[bytes]) -> None:
        with zipfile.ZipFile(path) as again, again.open(member) as stream:
            shutil.copyfileobj(stream, target)

    return OriginalFile(description["checksum"], copy_to, reading)
