"""What datablame says beside a result: notices, notes and warnings, and the remedies that they and errors offer.

A message is a sequence of parts, each either words or a `Remedy`. Code goes by a remark's kind and level, and a front
end puts each remedy in its own terms. The words are for people alone.
"""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, Self

Level = Literal["notice", "note", "warning"]
"""What was assumed or handled in the inputs, what was chosen for a result, and why a result may be wrong."""

Kind = Literal[
    "file",  # How a file was read or written.
    "column",  # How a column was read, or why it looks suspect.
    "label",  # How the labels were read, or how far they can be judged.
    "split",  # Which rows are the targets.
    "leak",  # Rows or columns that give the test labels away.
    "model",  # How the model was loaded or is run.
    "fit",  # Whether the model belongs to its rows, and how it is fitted again.
    "method",  # What an estimator chose, and how far its scores can be trusted.
    "unfinished",  # That the work behind a result has not ended.
    "metric",  # What is measured.
    "judge",  # Which rows judge a change, and how far they can.
]


@dataclass(frozen=True)
class Remedy:
    """A setting for the user to make: a keyword of `Study`, or an estimator's option."""

    setting: str
    value: Any = ...
    """What to set it to. Left out if the user has to choose."""

    def __str__(self) -> str:
        return f"set {self.setting}" if self.value is ... else f"set {self.setting}={self.value!r}"


Part = str | Remedy
Wording = Callable[[Remedy], str]


def one_line(text: object) -> str:
    """For anything printed that holds a user's text, which must not break the line or steer the terminal."""
    # Control codes, line breaks, the marks that reorder text, and halves of characters, which cannot be encoded.
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]", " ", str(text))


def worded(parts: Iterable[Part], wording: Wording = str) -> str:
    return one_line("".join(wording(part) if isinstance(part, Remedy) else part for part in parts))


class Remark(str):
    """As a string, it is its sentence with the remedies in Python's terms, which is what `Study` hands out."""

    kind: Kind
    level: Level
    parts: tuple[Part, ...]

    def __new__(cls, kind: Kind, level: Level, *parts: Part) -> Self:
        remark = super().__new__(cls, worded(parts))
        remark.kind, remark.level, remark.parts = kind, level, parts
        return remark

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.kind, self.level, *self.parts)

    @classmethod
    def notice(cls, kind: Kind, *parts: Part) -> Self:
        return cls(kind, "notice", *parts)

    @classmethod
    def note(cls, kind: Kind, *parts: Part) -> Self:
        return cls(kind, "note", *parts)

    @classmethod
    def warning(cls, kind: Kind, *parts: Part) -> Self:
        return cls(kind, "warning", *parts)

    @property
    def remedy(self) -> Remedy | None:
        return next((part for part in self.parts if isinstance(part, Remedy)), None)


class Remarked:
    """A result that tells its remarks apart by their level."""

    remarks: tuple[Remark, ...]

    @property
    def notes(self) -> list[Remark]:
        """A list of sentences on what was assumed or chosen."""
        return [remark for remark in self.remarks if remark.level != "warning"]

    @property
    def warnings(self) -> list[Remark]:
        """A list of sentences: reasons to doubt the figures, and any other metrics that clearly got worse."""
        return [remark for remark in self.remarks if remark.level == "warning"]


def to_json(remarks: Iterable[Remark]) -> str:
    """For the cache and other stores that hold no objects."""

    def plain(part: Part) -> Any:
        return part if isinstance(part, str) else {k: v for k, v in vars(part).items() if v is not ...}

    return json.dumps([[remark.kind, remark.level, *map(plain, remark.parts)] for remark in remarks])


def from_json(text: object) -> list[Remark]:
    return [
        Remark(kind, level, *(part if isinstance(part, str) else Remedy(**part) for part in parts))
        for kind, level, *parts in json.loads(str(text))
    ]
