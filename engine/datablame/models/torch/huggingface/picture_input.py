"""How a transformer wants its pictures: through its own image processor, which is kept as plain data."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from datablame.data import pictures
from datablame.data.row_sources import Selection
from datablame.errors import ModelError, first_line
from datablame.numerics.arrays import Array


@dataclass(frozen=True)
class PictureInput:
    class_name: str
    settings: str
    """In JSON."""

    @cached_property
    def processor(self) -> Any:
        import transformers

        kind = getattr(transformers, self.class_name, None)
        if not (isinstance(kind, type) and issubclass(kind, transformers.BaseImageProcessor)):
            raise ModelError(f"transformers has no image processor {self.class_name!r}; give one of its own.")
        return kind(**json.loads(self.settings))


class ProcessedPictures:
    """A `RowSource` of pictures, which processes the rows that are read."""

    def __init__(self, picture_input: PictureInput, cells: Array) -> None:
        self._picture_input = picture_input
        self._cells = cells

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return len(self._cells), *self.read(slice(1)).shape[1:]

    def read(self, positions: Selection) -> Array:
        processor = self._picture_input.processor
        opened = [pictures.with_alpha(cell) for cell in self._cells[positions]]
        if not getattr(processor, "do_convert_rgb", False):  # Then its user converts them, as a pipeline does.
            opened = [picture.convert("RGB") for picture in opened]
        try:
            return np.asarray(processor(opened, return_tensors="pt")["pixel_values"].float())
        except (ValueError, TypeError, RuntimeError) as error:
            raise ModelError(
                f"The image processor cannot take these pictures ({first_line(error)}); give one that resizes them."
            ) from error

    def select(self, positions: Selection) -> "ProcessedPictures":
        return ProcessedPictures(self._picture_input, self._cells[positions])
