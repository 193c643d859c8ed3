"""The file of a saved study: a zip of `study.json`, tables as Parquet, arrays as NumPy files, and models.

docs/storage.md describes the format. A change to it needs a new `FORMAT` and a migration in `read`.
"""

import io
import json
import shutil
import zipfile
from collections.abc import Hashable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from pyarrow import ArrowException, BufferReader, parquet
from scipy import sparse

from datablame.data import limits
from datablame.data.io.original_file import OriginalFile, snapshot
from datablame.data.io.read_options import Reading
from datablame.data.io.source import Source
from datablame.errors import Error, StorageError, TooLargeError, first_line
from datablame.store.atomic_files import atomic_write

FORMAT = 1
SUFFIX = ".datablame"
MAX_UNPACKED_BYTES = 16_000_000_000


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
                bundle.writestr(f"files/{name}", content, zipfile.ZIP_DEFLATED, compresslevel=1)
            manifest = {"format": FORMAT, "settings": archive.settings, "sources": sources}
            bundle.writestr("study.json", json.dumps(manifest, indent=1, default=_plain))
    except (ArrowException, TypeError, ValueError) as error:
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
            sources = {name: _read_source(bundle, name, about, stays) for name, about in manifest["sources"].items()}
            names = [name for name in bundle.namelist() if name.startswith("files/")]
            return Archive(manifest["settings"], sources, {name[6:]: bundle.read(name) for name in names})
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
    # Parquet wants text for names and one type for each column, and a DataFrame promises neither.
    frame = source.frame.set_axis([str(position) for position in range(source.frame.shape[1])], axis=1)
    frame.attrs = {}
    objects = [column for column in frame if frame[column].dtype == object]
    mixed = [column for column in objects if pd.api.types.infer_dtype(frame[column]).startswith("mixed")]
    for column in mixed:
        frame[column] = frame[column].map(lambda cell: json.dumps(cell, default=_plain))
    bins = {column: frame[column].cat.categories for column in frame.select_dtypes("category")}
    bins = {column: edges for column, edges in bins.items() if isinstance(edges, pd.IntervalIndex)}
    for column, edges in bins.items():  # Parquet takes intervals and categories, but not both at once.
        frame[column] = frame[column].astype(
            pd.IntervalDtype(edges.left.dtype if edges.left.dtype.kind != "i" else float, edges.closed)
        )
    levels = [f"index {level}" for level in range(frame.index.nlevels)]
    with bundle.open(f"{name}.parquet", "w", force_zip64=True) as stream:
        frame.rename_axis(levels).to_parquet(stream, compression="zstd", row_group_size=100_000)
    if source.original is not None:
        with bundle.open(f"{name}.original", "w", force_zip64=True) as stream:
            source.original.copy_to(stream)
    array = source.array
    if array is not None:
        with bundle.open(f"{name}.npz", "w", force_zip64=True) as stream:
            if sparse.issparse(array):
                sparse.save_npz(stream, array)
            elif array.dtype == object:
                np.savez(stream, json=json.dumps(array.tolist(), default=_plain))
            else:
                np.savez(stream, dense=array)
    return {
        "columns": source.frame.columns.tolist(),
        "index": list(source.frame.index.names),
        "object_columns": objects,
        "json_columns": mixed,
        "binned_columns": list(bins),
        "label": source.label,
        "file": source.file,
        "notices": source.notices,
        "original": source.original and {"checksum": source.original.checksum, **asdict(source.original.reading)},
        "pictures": source.pictures,
        **{
            part: None if table is None else _write_source(bundle, f"{name}-{part}", Source(table))
            for part, table in (("display", source.display), ("vectors", source.vectors))
        },
    }


def _read_source(bundle: zipfile.ZipFile, name: str, about: dict[str, Any], stays: bool = False) -> Source:
    table = parquet.ParquetFile(BufferReader(bundle.read(f"{name}.parquet")))
    limits.check_shape("The saved study", table.metadata.num_rows, table.metadata.num_columns - len(about["index"]))
    frame = table.read().to_pandas(split_blocks=True, self_destruct=True)
    del table
    for column in about["object_columns"]:
        cells = frame[column].astype(object)
        frame[column] = cells.map(json.loads).astype(object) if column in about["json_columns"] else cells
    frame = frame.astype({column: pd.CategoricalDtype(ordered=True) for column in about.get("binned_columns", ())})
    frame = frame.set_axis([column_name(column) for column in about["columns"]], axis=1)
    array = None
    if f"{name}.npz" in bundle.namelist():
        content = bundle.read(f"{name}.npz")
        stored = np.load(io.BytesIO(content), allow_pickle=False)
        if "json" in stored:
            array = np.array(json.loads(stored["json"].item()), dtype=object)
        else:
            array = stored["dense"] if "dense" in stored else sparse.load_npz(io.BytesIO(content))
    display, vectors = (
        about.get(part) and _read_source(bundle, f"{name}-{part}", about[part]).frame for part in ("display", "vectors")
    )
    original = about.get("original") and _read_original(bundle, f"{name}.original", about["original"], stays)
    described = (column_name(about["label"]), about["file"], about["notices"])
    return Source(
        frame.rename_axis(about["index"]), array, *described, display, original, about.get("pictures"), vectors
    )


def _read_original(bundle: zipfile.ZipFile, member: str, about: dict[str, Any], stays: bool) -> OriginalFile:
    # A file of which no header is recorded was read as having one.
    reading = Reading(sheet=about["sheet"], header=about.get("header", True), encoding=about.get("encoding"))
    if not stays:
        with bundle.open(member) as stream:
            return snapshot(stream, reading)
    path = str(bundle.filename)

    def copy_to(target: IO[bytes]) -> None:
        with zipfile.ZipFile(path) as again, again.open(member) as stream:
            shutil.copyfileobj(stream, target)

    return OriginalFile(about["checksum"], copy_to, reading)


def column_name(stored: Any) -> Hashable:
    """JSON gives back a tuple as a list."""
    return tuple(stored) if isinstance(stored, list) else stored


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)
