"""The user's input as it was loaded, before its columns are given roles."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from datablame.data.io.original_file import OriginalFile
from datablame.data.rows import Positions, take

TRAIN, TEST = "training data", "test data"
"""How messages name the two inputs."""


@dataclass(frozen=True, eq=False)
class Source:
    frame: pd.DataFrame
    """The label, every column to show and, unless there is an `array`, the features."""
    array: Any = None
    label: Hashable | None = None
    """The label's column, where the form of the input settles it."""
    file: str | None = None
    notices: list[str] = field(default_factory=list)
    display: pd.DataFrame | None = None
    """Readable columns to show in place of `frame`'s features."""
    original: OriginalFile | None = None
    pictures: Hashable | None = None
    """The column that holds each row's picture, as the bytes of a file."""
    vectors: pd.DataFrame | None = field(default=None, compare=False)
    """Its texts and pictures as an encoder embedded them, row for row."""

    def take(self, positions: Positions) -> "Source":
        return replace(
            self,
            frame=take(self.frame, positions),
            array=None if self.array is None else take(self.array, positions),
            display=None if self.display is None else take(self.display, positions),
            vectors=None if self.vectors is None else take(self.vectors, positions),
        )
