"""Everything that a user can cause. Each message is one sentence with the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches

from datablame.remarks import Part, worded
from datablame.remarks import one_line as one_line


class Error(Exception):
    """The base of every error that datablame raises on purpose. Its message names the cause and the remedy."""

    def __init__(self, *parts: Part) -> None:
        super().__init__(*parts)
        self.parts = parts

    def __str__(self) -> str:
        return worded(self.parts)


class DataError(Error):
    """The data cannot be read or used as asked: a file is malformed, say, or a named column is missing."""


class ModelError(Error):
    """The model cannot be loaded or fitted, or does not match the data, as when it expects other columns."""


class TrustError(ModelError):
    """Loading the file would run code from it. Pass `trust=True` if you trust where it came from."""


class ActivationError(ModelError):
    """Bare weights were given without the activation between their layers."""


class OptionError(Error):
    """An argument is wrong: an unknown method, option, metric or row id, or a value outside what is allowed."""


class UnavailableError(Error):
    """The method or question does not apply to this model or data. The message says why, and what to use instead."""


class TooLargeError(Error):
    """The input or the result is past a size limit. The message states the limit."""


class StorageError(Error):
    """A saved study cannot be read, or a study, an export or a report cannot be written."""


def listing(names: Iterable[object], limit: int = 6) -> str:
    """Quote the first few names for a message."""
    quoted = [repr(str(name)) if isinstance(name, str) else str(name) for name in names]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def choices(given: object, allowed: Iterable[object]) -> str:
    """The remedy for a name that is not among the allowed ones."""
    names = [str(name) for name in allowed]
    close = get_close_matches(str(given), names, n=1, cutoff=0.75)
    return f"did you mean {close[0]!r}?" if close else f"choose from {listing(names, 15)}."


def first_line(error: BaseException) -> str:
    """Another library's complaint, short enough to quote inside a sentence."""
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(" .:") if lines else type(error).__name__
