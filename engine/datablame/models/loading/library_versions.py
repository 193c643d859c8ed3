"""The releases of the libraries that saved a model, and what to say where others are installed.

They are found by searching a file's bytes, which runs no code and works for a file that fails to load.
"""

import bz2
import io
import lzma
import platform
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from datablame.errors import ModelError

PYTHON, SKLEARN, XGBOOST = "Python", "scikit-learn", "xgboost"
OLDEST_SKLEARN = (1, 6)
_MODULES = {
    SKLEARN: "sklearn",
    **{name: name for name in (XGBOOST, "lightgbm", "catboost", "statsmodels", "transformers", "torch", "pandas")},
    "skops": "skops",
}
"""By the name that pip knows, with the likeliest cause of a failure first."""

_NUMBER = rb"(\d+\.\d+(?:\.\d+)?(?:rc\d|\.dev\d|\.post\d)?)"
_RECORDS = [
    (SKLEARN, rb"_sklearn_version.{0,20}?(?:\x8c.|X.\0\0\0)" + _NUMBER),  # A pickle.
    (SKLEARN, rb'"_sklearn_version": \{[^}]*?"content": "\\"' + _NUMBER),  # A skops file.
    (XGBOOST, rb'"version": ?\[\s*(\d+),\s*(\d+),\s*(\d+)\s*\]'),
    (XGBOOST, rb"\x07version\[#L\0{7}\x03i(.)i(.)i(.)"),  # Its binary form, which pickles hold too.
    ("catboost", rb"Branch: (?:tags/)?v" + _NUMBER),
    ("transformers", rb'"transformers_version": "' + _NUMBER),
    ("torch", rb'"torch_version": "' + _NUMBER),
    ("skops", rb'"_skops_version": "' + _NUMBER),
]
_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[], Any]] = {
    (b"\x78", b"\x1f\x8b"): lambda: zlib.decompressobj(zlib.MAX_WBITS | 32),
    (b"BZ",): bz2.BZ2Decompressor,
    (b"\xfd7zXZ", b"\x5d\x00"): lzma.LZMADecompressor,
}
COMPRESSED_STARTS = tuple(start for starts in _DECOMPRESSORS for start in starts)
"""Of a pickle that joblib has compressed with zlib, gzip, bzip2, xz or lzma."""
_SEARCHED_BYTES = 100_000_000
_SEARCHED_MEMBERS = (".json", ".pkl", ".bin")


@dataclass(frozen=True)
class Mismatch:
    library: str
    saved: str
    installed: str

    @property
    def is_newer(self) -> bool:
        """Whether a later release saved the file. Patch releases keep their formats."""
        return release(self.saved) > release(self.installed)

    @property
    def is_patch(self) -> bool:
        return release(self.saved) == release(self.installed)

    @property
    def remedy(self) -> str:
        if self.library == PYTHON:
            return f"run datablame with Python {self.saved}"
        if self.library == SKLEARN and release(self.saved) < OLDEST_SKLEARN:
            return f"fit and save the model again with {self.library} {self.installed}"
        return f"install {self.library}=={self.saved} beside datablame, or fit and save the model again"

    def __str__(self) -> str:
        return f"{self.library} {self.saved}, and {self.installed} is installed"


def release(version: str) -> tuple[int, ...]:
    """The first two numbers."""
    return tuple(int(number) for number in re.findall(r"\d+", version)[:2])


def installed(library: str) -> str | None:
    """None for one that is not loaded, as one that a model needs would be."""
    if library == PYTHON:
        return ".".join(platform.python_version_tuple()[:2])
    version = getattr(sys.modules.get(_MODULES.get(library, library)), "__version__", None)
    return None if version is None else str(version).partition("+")[0]


def library_of(package: str) -> str | None:
    """The name that pip knows a package by. None for one without a version, as the user's own code is."""
    library = SKLEARN if package == "sklearn" else package
    return library if package and installed(library) else None


def recorded_in(content: bytes) -> dict[str, str]:
    """The versions that a model file records of itself, by library."""
    text, versions = _searchable(content), {}
    for library, pattern in _RECORDS:
        if match := re.search(pattern, text, re.DOTALL):
            is_binary = match[0].startswith(b"\x07")
            versions[library] = ".".join(str(ord(part)) if is_binary else part.decode() for part in match.groups())
    return versions


def used_in(content: bytes) -> dict[str, str]:
    """For a file that was just written, the installed version of each library that it names."""
    text = _searchable(content)
    libraries = [library for library, module in _MODULES.items() if f"{module}.".encode() in text]
    if b"cloudpickle" in text and b"CodeType" in text:  # It holds a function's bytecode.
        libraries.append(PYTHON)
    return {library: version for library in libraries if (version := installed(library)) is not None}


def combined(*records: Mapping[str, str]) -> dict[str, str]:
    """Those of several files. Where they differ, one that does not match the installed library counts."""
    versions = [(library, version) for record in records for library, version in record.items()]
    return dict(sorted(versions, key=lambda item: item[1] != installed(item[0])))


def mismatches(saved_by: Mapping[str, str]) -> list[Mismatch]:
    """The likeliest cause of a failure first."""
    found = []
    for library in (PYTHON, *_MODULES):
        saved, current = saved_by.get(library), installed(library)
        if saved and current and saved != current:
            found.append(Mismatch(library, saved, current))
    return sorted(found, key=lambda mismatch: mismatch.is_patch)


def notices(saved_by: Mapping[str, str]) -> list[str]:
    """For a model that loaded. Apart from scikit-learn, the libraries promise to read their older files."""
    return [
        f"The model was saved with {mismatch}, so it may predict or retrain differently; {mismatch.remedy}."
        for mismatch in mismatches(saved_by)
        if mismatch.library == SKLEARN or (mismatch.is_newer and mismatch.library not in ("skops", "pandas"))
    ]


def failure(name: str, saved_by: Mapping[str, str], fault: str) -> ModelError | None:
    """An error that puts the fault down to the versions, if any differ."""
    found = mismatches(saved_by)
    if not found:
        return None
    return ModelError(f"{name} was saved with {found[0]}, where it fails ({fault}); {found[0].remedy}.")


def refuse_misread(name: str, saved_by: Mapping[str, str]) -> None:
    """Another Python can crash on a function's bytecode, and XGBoost loads a newer model and predicts wrongly."""
    for mismatch in mismatches(saved_by):
        if mismatch.library == PYTHON or (mismatch.library == XGBOOST and mismatch.is_newer):
            raise ModelError(f"{name} was saved with {mismatch}, which would misread it; {mismatch.remedy}.")


def _searchable(content: bytes) -> bytes:
    """The content, or as much of it unpacked as is worth searching."""
    with suppress(Exception):  # Loading explains a damaged file.
        if content.startswith(b"PK"):
            return _members_of(zipfile.ZipFile(io.BytesIO(content)))
        for starts, decompressor in _DECOMPRESSORS.items():
            if content.startswith(starts):
                return bytes(decompressor().decompress(content, _SEARCHED_BYTES))
    return content


def _members_of(archive: zipfile.ZipFile) -> bytes:
    text = bytearray()
    for member in sorted(archive.infolist(), key=lambda member: not member.filename.endswith(".json")):
        if member.filename.endswith(_SEARCHED_MEMBERS) and len(text) < _SEARCHED_BYTES:
            with archive.open(member) as stream:
                text += stream.read(_SEARCHED_BYTES - len(text))
    return bytes(text)
