"""The releases of the libraries that saved a model, and what to say where others are installed."""

import platform
import sys
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sklearn.exceptions import InconsistentVersionWarning

from datablame.errors import ModelError
from datablame.models import traversal
from datablame.models.boosters.registry import LIBRARIES
from datablame.remarks import Remark

PYTHON, SKLEARN = "Python", "scikit-learn"
PYTHON_VERSION = ".".join(platform.python_version_tuple()[:2])
OLDEST_SKLEARN = (1, 6)
_MODULES = {
    SKLEARN: "sklearn",
    **{name: name for name in (*LIBRARIES, "statsmodels", "transformers", "torch", "pandas")},
}
"""By the name that pip knows, with the likeliest cause of a failure first."""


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
    return tuple(int(number) for number in version.split(".")[:2] if number.isdigit())


def installed(library: str) -> str | None:
    """None for one that is not loaded, as one that a model needs would be."""
    if library == PYTHON:
        return PYTHON_VERSION
    version = getattr(sys.modules.get(_MODULES.get(library, library)), "__version__", None)
    return None if version is None else str(version).partition("+")[0]


def library_of(package: str) -> str | None:
    """The name that pip knows a package by. None for one without a version, as the user's own code is."""
    library = SKLEARN if package == "sklearn" else package
    return library if package and installed(library) else None


def of_boosters(content: bytes) -> dict[str, str]:
    """The versions that the boosters in a file's unpacked content record."""
    return {package: version for package, library in LIBRARIES.items() if (version := library.version_in(content))}


def warned_of(raised: Iterable[warnings.WarningMessage]) -> dict[str, str]:
    """As scikit-learn unpickles an estimator of another release, it says which."""
    for warning in raised:
        if isinstance(warning.message, InconsistentVersionWarning):
            return {SKLEARN: warning.message.original_sklearn_version}
    return {}


def used_by(model: Any) -> dict[str, str]:
    """The installed version of each library that has a part in a model."""
    packages = {type(part).__module__.partition(".")[0] for part, _ in traversal.objects(model)}
    libraries = [library for library, module in _MODULES.items() if module in packages]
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


def notices(saved_by: Mapping[str, str]) -> list[Remark]:
    """For a model that loaded. Apart from scikit-learn, the libraries promise to read their older files."""
    return [
        Remark.notice(
            "model", f"The model was saved with {one}, so it may predict or retrain differently; {one.remedy}."
        )
        for one in mismatches(saved_by)
        if one.library == SKLEARN or (one.is_newer and one.library != "pandas")
    ]


def failure(name: str, saved_by: Mapping[str, str], fault: str) -> ModelError | None:
    """An error that puts the fault down to the versions, if any differ."""
    found = mismatches(saved_by)
    if not found:
        return None
    return ModelError(f"{name} was saved with {found[0]}, where it fails ({fault}); {found[0].remedy}.")


def refuse_misread(name: str, saved_by: Mapping[str, str]) -> None:
    """Another Python can crash on a function's bytecode, and some boosters load a newer model and predict wrongly."""
    for mismatch in mismatches(saved_by):
        misreads = mismatch.library in LIBRARIES and LIBRARIES[mismatch.library].misreads_newer_files
        if mismatch.library == PYTHON or (misreads and mismatch.is_newer):
            raise ModelError(f"{name} was saved with {mismatch}, which would misread it; {mismatch.remedy}.")
