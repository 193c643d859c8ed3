"""The user's input as it was loaded, before its columns are given roles."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from datablame.data.io.original_file import OriginalFile
from datablame.data.rows import Positions, take
from datablame.remarks import Remark

TRAIN, TEST = "training data", "test data"
"""How messages name the two inputs."""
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
    """One column, row for row: the row's pairs of annotator and label, as JSON."""
    verified: pd.DataFrame | None = None
    """One column, row for row: whether the label is known to be right."""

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
