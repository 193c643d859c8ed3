"""What a user can say about how a file is read."""

from dataclasses import dataclass
from numbers import Integral
from typing import Literal, TypeAlias

from datablame.errors import OptionError
from datablame.remarks import Remedy

Header: TypeAlias = int | bool | Literal["infer"] | None


@dataclass(frozen=True)
class Reading:
    sheet: str | None = None
    header: Header = "infer"
    """The number of lines above the header, True if there is one somewhere, or None or False if there is none."""
    encoding: str | None = None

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
