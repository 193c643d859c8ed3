"""What the dashboard calls its studies: a line of text beside each, whose file's time says when it was last opened.

A study's own file can be gigabytes, and its title is part of its id, so renaming leaves that file alone.
"""

import itertools
import os
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from datablame.errors import OptionError, StorageError
from datablame.store.atomic_files import atomic_write

SUFFIX = ".name"
MAX_LENGTH = 300

_naming = threading.Lock()


def read(study: Path) -> str | None:
    try:
        return study.with_suffix(SUFFIX).read_text("utf-8", errors="replace") or None
    except OSError:
        return None


def give(study: Path, title: str, *, others: Iterable[Path]) -> str:
    """Name a study after its title, with a number if one of the `others` has that name."""
    with _naming:
        taken = _names_of(others)
        numbered = (f"{title} ({number})" for number in itertools.count(2))
        name = next(name for name in itertools.chain([title], numbered) if name.casefold() not in taken)
        with suppress(OSError):  # On a full disk the study still opens.
            saved = study.stat().st_mtime
            _write(study, name)
            os.utime(study.with_suffix(SUFFIX), (saved, saved))
        return name


def rename(study: Path, name: str, *, others: Iterable[Path]) -> None:
    name = " ".join(name.split())
    if not 0 < len(name) <= MAX_LENGTH:
        raise OptionError(f"A study's name has 1 to {MAX_LENGTH} characters; type another.")
    with _naming:
        if name.casefold() in _names_of(others):
            raise OptionError(f"Another study is called {name!r}; choose another name.")
        try:
            _write(study, name)
        except OSError as error:
            raise StorageError(f"The name could not be saved ({error.strerror}); free some disk space.") from error


def without_number(name: str) -> str:
    """The title that `give` made this name from."""
    return re.sub(r" \(\d{1,3}\)$", "", name)


def mark_opened(study: Path) -> None:
    with suppress(OSError):
        os.utime(study.with_suffix(SUFFIX))


def last_opened(study: Path) -> float:
    """In seconds since the epoch."""
    name_file = study.with_suffix(SUFFIX)
    return (name_file if name_file.is_file() else study).stat().st_mtime


def _names_of(studies: Iterable[Path]) -> set[str]:
    return {name.casefold() for study in studies if (name := read(study)) is not None}


def _write(study: Path, name: str) -> None:
    with atomic_write(study.with_suffix(SUFFIX)) as stream:
        stream.write(name.encode(errors="replace"))
