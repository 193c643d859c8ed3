"""Reading and writing model files. Nothing here runs code from a file unless the caller trusts it.

skops files and pickles can hold any object, so they are read here. Each family declares its other formats.
"""

import bz2
import io
import lzma
import re
import sys
import warnings
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle
import joblib

from datablame.errors import Error, ModelError, TooLargeError, TrustError, first_line
from datablame.models.family import Family, LoadedModel, ModelFile, file_formats, find_adapter
from datablame.models.loading import library_versions, openmp, skops_files
from datablame.remarks import Remedy

MAX_BYTES = 2_000_000_000
MAX_UNPACKED_BYTES = 8_000_000_000
"""A file is read whole into memory, and a small archive can unpack to any size."""
SUFFIXES = (".skops", ".joblib", ".pkl", ".pickle")
_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[], Any]] = {
    (b"\x78", b"\x1f\x8b"): lambda: zlib.decompressobj(zlib.MAX_WBITS | 32),
    (b"BZ",): bz2.BZ2Decompressor,
    (b"\xfd7zXZ", b"\x5d\x00"): lzma.LZMADecompressor,
}
"""By how a pickle starts that joblib has compressed with zlib, gzip, bzip2, xz or lzma."""
_PICKLE_STARTS = (b"\x80", *(start for starts in _DECOMPRESSORS for start in starts))
_MISSING_NAME = re.compile(r"Can't get attribute '(.+?)' on <module '(.+?)'|module '(.+?)' has no attribute '(.+?)'")

Unpickle = Callable[[bytes], Any]


def load(path: Path, trust: bool, families: Sequence[Family]) -> LoadedModel:
    if path.is_dir():
        for family in families:
            if family.load_folder is not None and (model := family.load_folder(path, trust)) is not None:
                return LoadedModel(model)
        raise ModelError(f"There is no model file at {path}, only a folder with no config.json; check the path.")
    if not path.is_file():
        raise ModelError(f"There is no model file at {path}; check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise TooLargeError(f"{path.name} is over {MAX_BYTES / 1e9:.0f} GB; use a smaller model.")
    return loads(path.read_bytes(), path.name, trust, families)


def _unpickle_with_joblib(content: bytes) -> Any:
    return joblib.load(io.BytesIO(content))


def loads(
    content: bytes,
    name: str,
    trust: bool,
    families: Sequence[Family],
    *,
    unpickle: Unpickle = _unpickle_with_joblib,
    saved_by: Mapping[str, str] | None = None,
) -> LoadedModel:
    """`saved_by` has the versions of libraries that are known from elsewhere, such as a saved study."""
    versions = dict(saved_by or {})
    library_versions.refuse_misread(name, versions)
    file, failure = ModelFile(name=name, content=content, members=[], trust=trust), None
    with warnings.catch_warnings(record=True, action="always") as raised, openmp.loading_a_model():
        try:
            file = _opened(file)
            versions = _recorded_versions(file) | versions
            model = _parse(file, families, unpickle)
        except Error:
            raise
        except Exception as error:  # A damaged or foreign file can fail in any way at all.
            failure = error
    versions = library_versions.warned_of(raised) | versions
    if failure is not None:
        raise _explained(failure, name, versions) from failure
    library_versions.refuse_misread(name, versions)  # Its library is loaded by now, and so can tell its version.
    return LoadedModel(model, saved_by=versions)


def recorded_versions(content: bytes, name: str) -> dict[str, str]:
    """Those that a file tells without being loaded or trusted."""
    with suppress(zipfile.BadZipFile):  # Loading explains a damaged file.
        return _recorded_versions(_opened(ModelFile(name=name, content=content, members=[], trust=False)))
    return {}


def _recorded_versions(file: ModelFile) -> dict[str, str]:
    if "schema.json" in file.members:
        return skops_files.recorded_versions(file.content)
    return library_versions.of_boosters(file.content)


def dumps_if_safe(model: Any, families: Sequence[Family]) -> tuple[str, bytes] | None:
    """A suffix and the content, in a form that opens without trust."""
    for file_format in file_formats(families):
        if file_format.dump is not None and (content := file_format.dump(model)) is not None:
            return file_format.suffixes[0], content
    adapter = find_adapter(model, families)
    # A preprocessor is no model, so it has no adapter.
    return skops_files.dumps_if_safe(model) if adapter is None else adapter.dumps(model)


def dumps(model: Any, families: Sequence[Family]) -> tuple[str, bytes]:
    """The same or, failing that, a pickle with its code."""
    if (safe_file := dumps_if_safe(model, families)) is not None:
        return safe_file
    try:
        return ".pkl", cloudpickle.dumps(model)
    except Exception as error:
        raise ModelError(f"The model cannot be saved ({first_line(error)}); remove that part of it.") from error


def holds_bytecode(model: Any) -> bool:
    """Whether its pickle does, as it would for a function that cannot be imported."""
    kinds = set()

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: object) -> None:
            kinds.add(type(value))

    Pickler(io.BytesIO()).dump(model)
    return CodeType in kinds


def _opened(file: ModelFile) -> ModelFile:
    """A zip archive with its members listed, or a trusted pickle without its compression."""
    if file.content.startswith(b"PK"):
        members = zipfile.ZipFile(io.BytesIO(file.content)).infolist()
        if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
            raise TooLargeError(f"{file.name} unpacks to over {MAX_UNPACKED_BYTES / 1e9:.0f} GB; use a smaller model.")
        return replace(file, members=[member.filename for member in members])
    for starts, decompressor in _DECOMPRESSORS.items():
        if file.trust and file.content.startswith(starts):
            with suppress(zlib.error, OSError, lzma.LZMAError):  # Another format may start with the same bytes.
                return replace(file, content=decompressor().decompress(file.content, MAX_UNPACKED_BYTES))
    return file


def _parse(file: ModelFile, families: Sequence[Family], unpickle: Unpickle) -> Any:
    if "schema.json" in file.members:
        return skops_files.loads(file.content, file.name, file.trust)
    for file_format in reversed(file_formats(families)):
        if file_format.matches(file):
            return file_format.load(file)
    if not file.content.startswith(_PICKLE_STARTS):
        raise ModelError(
            f"{file.name} is damaged or is not a model file; save the model again with skops, joblib or torch."
        )
    if not file.trust:
        raise TrustError(
            f"{file.name} is a pickle, which runs code when it is opened; save the model with skops or, if you "
            "know where it came from, ",
            Remedy("trust", True),
            ".",
        )
    return unpickle(file.content)


def _explained(error: Exception, name: str, saved_by: Mapping[str, str]) -> ModelError:
    if isinstance(error, OSError) and "libomp" in str(error):
        return ModelError(f"{name} needs OpenMP, which macOS does not come with; run `brew install libomp`.")
    attribute, module = _missing_name(error)
    package = module.partition(".")[0]
    # Compiled parts of scikit-learn have been pickled under bare names such as `_loss`.
    is_package = package not in sys.modules and not package.startswith("_")
    if isinstance(error, ModuleNotFoundError) and is_package:
        return ModelError(f"{name} needs the package {module!r}, which is not installed; install it beside datablame.")
    library = library_versions.library_of(package)
    if attribute and library is None:
        return ModelError(
            f"{name} needs {attribute!r} from {module}, which the file does not hold; call study.show() where it is "
            "defined, or save the model with cloudpickle."
        )
    suspects = {other: version for other, version in saved_by.items() if library in (None, other)}
    fault = f"there is no {attribute or module!r}" if module else first_line(error)
    if (mismatch := library_versions.failure(name, suspects, fault)) is not None:
        return mismatch
    if library is not None:
        return ModelError(
            f"{name} needs {attribute or module!r}, which the installed {library} "
            f"{library_versions.installed(library)} lacks; install the version that saved the file, or "
            "fit and save the model again."
        )
    return ModelError(
        f"{name} could not be loaded ({first_line(error)}); save the model again with skops, joblib or torch."
    )


def _missing_name(error: Exception) -> tuple[str, str]:
    """The attribute and the module that the file names and that were not found. Either may be empty."""
    if isinstance(error, ModuleNotFoundError):
        return "", error.name or ""
    if isinstance(error, AttributeError) and (missing := _MISSING_NAME.search(str(error))):
        return missing[1] or missing[4], missing[2] or missing[3]
    return "", ""
