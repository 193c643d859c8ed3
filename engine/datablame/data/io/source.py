"""The user's input as it was loaded, before its columns are given roles: how it was read, its file and its tables."""

import hashlib
import io
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import IO, Any, Literal, TypeAlias

import pandas as pd

from datablame.data.frames import Native
from datablame.data.io.encodings import CHAT_COMPLETION, CHAT_PROMPT
from datablame.data.rows import Positions, take
from datablame.errors import OptionError, StorageError
from datablame.remarks import Remark, Remedy

Header: TypeAlias = int | bool | Literal["infer"] | None


@dataclass(frozen=True)
class Reading:
    """How a file is read. The user may set the first three, and reading fills in the rest."""

    sheet: str | None = None
    header: Header = "infer"
    """The number of lines above the header, True if there is one somewhere, or None or False if there is none."""
    encoding: str | None = None
    by_task: bool = False
    """Whether the file is Label Studio's, and its annotations were joined into a row for each task."""
    first_index: int | None = None
    """What a libsvm file calls the array's first column."""
    partitions: Sequence[str] | None = None
    """If the file was joined from a folder of parts, the columns that they were partitioned by."""

    def __post_init__(self) -> None:
        if not isinstance(self.sheet, str | None):
            raise OptionError(f"A sheet is chosen by its name, and {self.sheet!r} is not text; give the name.")
        is_count = isinstance(self.header, Integral) and int(self.header) >= 0
        is_infer = isinstance(self.header, str) and self.header == "infer"
        if not (is_count or is_infer or self.header is None):
            raise OptionError(
                f"header is {self.header!r}; give the number of lines above the header, or ",
                Remedy("header", None),
                " if the file has none.",
            )
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except (LookupError, TypeError, ValueError):
                raise OptionError(
                    f"There is no encoding {self.encoding!r}; give one such as 'utf-8', 'cp1252' or 'shift_jis'."
                ) from None


@dataclass(frozen=True)
class OriginalFile:
    checksum: str
    copy_to: Callable[[IO[bytes]], None] = field(compare=False)
    reading: Reading

    def stream(self) -> io.BytesIO:
        content = io.BytesIO()
        self.copy_to(content)
        content.seek(0)
        return content

    def is_at(self, path: Path) -> bool:
        """Whether the file at `path` has this very content."""
        try:
            with path.open("rb") as stream:
                return _checksum(stream) == self.checksum
        except OSError:
            return False


def snapshot(source: IO[bytes], reading: Reading) -> OriginalFile:
    """A private copy in a nameless file, which takes no memory and goes when the process does."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    lock = threading.Lock()
    try:
        shutil.copyfileobj(source, copy)
        copy.seek(0)
    except OSError as error:
        raise StorageError(f"The data could not be copied ({error.strerror}); free some disk space.") from error

    def copy_to(target: IO[bytes]) -> None:
        with lock:
            copy.seek(0)
            shutil.copyfileobj(copy, target)

    weakref.finalize(copy_to, copy.close)
    return OriginalFile(_checksum(copy), copy_to, reading)


def _checksum(stream: Any) -> str:
    return hashlib.file_digest(stream, "sha256").hexdigest()[:32]


TRAIN, TEST, VOTES = "training data", "test data", "table of votes"
"""How messages name the inputs."""
SIDE_TABLES = ("display", "vectors", "probabilities", "embeddings", "votes", "verified")


@dataclass(frozen=True, eq=False)
class Source:
    frame: pd.DataFrame
    """The label, every column to show and, unless there is an `array`, the features."""
    array: Any = None
    label: Hashable | None = None
    """The label's column, where the form of the input settles it."""
    file: str | None = None
    notices: list[Remark] = field(default_factory=list)
    display: pd.DataFrame | None = None
    """Readable columns to show in place of `frame`'s features."""
    original: OriginalFile | None = None
    pictures: Hashable | None = None
    """The column that holds each row's picture, as the bytes of a file."""
    vectors: pd.DataFrame | None = field(default=None, compare=False)
    """Its texts and pictures as an encoder embedded them, row for row."""
    probabilities: pd.DataFrame | None = None
    """A model's out-of-sample probabilities, row for row."""
    embeddings: pd.DataFrame | None = None
    """The user's own vectors, row for row. They take the place of the features."""
    votes: pd.DataFrame | None = None
    """The column `votes`, row for row: the row's pairs of annotator and label, as JSON. A file that brings its own
    has such a column for each question, under that question's name, until the label is settled."""
    verified: pd.DataFrame | None = None
    """One column, row for row: whether the label is known to be right."""
    native: Native = field(default_factory=Native)

    @property
    def columns_in_file(self) -> list[Hashable]:
        return [column for column in self.frame.columns if column not in (self.pictures, CHAT_PROMPT, CHAT_COMPLETION)]

    @property
    def questions(self) -> list[Hashable]:
        """The columns that the file brought votes for."""
        return [] if self.votes is None else [name for name in self.votes if name != "votes"]

    def read_from(self, path: Path, reading: Reading) -> "Source":
        """With the name of that file, and a copy of it."""
        with path.open("rb") as stream:
            return replace(self, file=path.name, original=snapshot(stream, reading))

    def side_tables(self) -> dict[str, pd.DataFrame]:
        """Those that it has, by name."""
        return {name: table for name in SIDE_TABLES if (table := getattr(self, name)) is not None}

    def take(self, positions: Positions) -> "Source":
        return replace(
            self,
            frame=take(self.frame, positions),
            array=None if self.array is None else take(self.array, positions),
            **{name: take(table, positions) for name, table in self.side_tables().items()},
        )
