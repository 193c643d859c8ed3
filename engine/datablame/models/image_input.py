"""How a network wants its pictures."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from datablame.data import pictures
from datablame.data.row_sources import ArraySource, Selection
from datablame.errors import OptionError
from datablame.numerics.arrays import Array

MAX_SIDE = 1024
"""A batch of larger pictures would not fit in memory with its gradients."""
_HELD_BYTES = 300_000_000
"""Pictures that take no more stay decoded, since every pass would decode them again."""


@dataclass(frozen=True)
class ImageInput:
    """How a network takes its pictures, for `Study(image_input=...)`.

    Each picture is resized and cropped, and its values become (value / 255 − mean) / std.

    Attributes:
        resize: The size in pixels: one side, or (height, width). By default, the commonest size. With `crop`, it is the
            length of the shorter side.
        crop: The side of a square to cut from the middle, after resizing.
        mean: One number, or one for each of three channels.
        std: The same, above 0.

    Raises:
        OptionError: A setting has a value that is not allowed.
    """

    resize: int | Sequence[int] | None = None
    crop: int | None = None
    mean: float | Sequence[float] = 0.0
    std: float | Sequence[float] = 1.0

    def __post_init__(self) -> None:
        sides = f"whole numbers from 1 to {MAX_SIDE}"
        if self.resize is not None:
            self._validate("resize", _are_sides, lengths=(1, 2), wanted=sides)
        if self.crop is not None:
            self._validate("crop", _are_sides, lengths=(1,), wanted=sides)
        self._validate("mean", _are_finite, lengths=(1, 3), wanted="numbers")
        self._validate("std", _are_positive, lengths=(1, 3), wanted="numbers above 0")

    def _validate(self, name: str, is_valid: Callable[[Array], bool], *, lengths: Sequence[int], wanted: str) -> None:
        """Check a field, and store it as a plain number or a tuple."""
        value = getattr(self, name)
        values = np.ravel(np.array(value))
        if len(values) not in lengths or not is_valid(values):
            raise OptionError(f"{name} takes {' or '.join(map(str, lengths))} {wanted}; got {value!r}.")
        object.__setattr__(self, name, values.item() if len(values) == 1 else tuple(values.tolist()))

    def pixels(self, cell: Any, channels: int) -> Array:
        """Resize and crop one picture.

        Args:
            cell: A Pillow image, the bytes of a picture file, or an array of pixels.
            channels: 1 for grey, or 3 for RGB.

        Returns:
            An array of shape (channels, height, width), from 0 to 255.
        """
        picture = pictures.opened(cell).convert("L" if channels == 1 else "RGB")
        height, width = np.broadcast_to(self.resize or self.crop or picture.size[::-1], 2).tolist()
        if self.crop is None:
            picture = picture.resize((width, height), Image.Resampling.BILINEAR)
        else:
            picture = ImageOps.cover(picture, (width, height), Image.Resampling.BILINEAR)
            left, top = round((picture.width - self.crop) / 2), round((picture.height - self.crop) / 2)
            picture = picture.crop((left, top, left + self.crop, top + self.crop))
        return np.moveaxis(np.atleast_3d(np.asarray(picture)), -1, 0)

    def scaled(self, pixels: Array) -> Array:
        """Normalise a batch of pictures.

        Args:
            pixels: An array of shape (rows, channels, height, width), from 0 to 255.

        Returns:
            An array of the same shape, as the network takes it.
        """
        channels = pixels.shape[1]
        mean = np.array(self.mean, np.float32).reshape(-1, 1, 1)[:channels]
        std = np.array(self.std, np.float32).reshape(-1, 1, 1)[:channels]
        return np.asarray((pixels / np.float32(255) - mean) / std)


def _are_finite(values: Array) -> bool:
    return values.dtype.kind in "iuf" and bool(np.isfinite(values).all())


def _are_positive(values: Array) -> bool:
    return _are_finite(values) and bool(values.min() > 0)


def _are_sides(values: Array) -> bool:
    return values.dtype.kind in "iu" and bool(values.min() >= 1 and values.max() <= MAX_SIDE)


@dataclass(frozen=True)
class PictureStep:
    """A preprocessing step, from a column of pictures to what the network takes."""

    image_input: ImageInput
    channels: int

    @classmethod
    def for_network(cls, image_input: ImageInput | None, net: Any, features: Any) -> "PictureStep":
        """With the size and the channels that the user left open taken from the network and from these pictures."""
        image_input = image_input or ImageInput()
        opened = [pictures.opened(cell) for cell in _cells(features)[:50]]  # Enough to tell their size and colours.
        if image_input.resize is None and image_input.crop is None:
            width, height = Counter(picture.size for picture in opened).most_common(1)[0][0]
            image_input = replace(image_input, resize=(min(height, MAX_SIDE), min(width, MAX_SIDE)))
        first_weight = next((tensor for tensor in net.parameters() if tensor.ndim > 1), None)
        if first_weight is not None and first_weight.ndim == 4:
            is_grey = first_weight.shape[1] == 1
        else:
            is_grey = all(picture.mode == "L" for picture in opened)
        return cls(image_input, channels=1 if is_grey else 3)

    def transform(self, features: Any) -> "PictureSource":
        return PictureSource(self, _cells(features))


def _cells(features: Any) -> Array:
    return features if isinstance(features, np.ndarray) else np.asarray(features.iloc[:, 0].to_numpy())


class PictureSource:
    """A `RowSource` of pictures, which decodes the rows that are read. A small set stays decoded."""

    def __init__(self, step: PictureStep, cells: Array) -> None:
        self._step = step
        self._cells = cells
        self._decoded: dict[int, Array] = {}
        self.shape = (len(cells), *self._decode(0).shape)

    def read(self, positions: Selection) -> Array:
        wanted = range(len(self._cells))[positions] if isinstance(positions, slice) else positions.tolist()
        decoded = self._decoded if np.prod(self.shape) <= _HELD_BYTES else {}
        for position in wanted:
            if position not in decoded:
                decoded[position] = self._decode(position)
        return self._step.image_input.scaled(np.stack([decoded[position] for position in wanted]))

    def select(self, positions: Selection) -> ArraySource:
        return ArraySource(self.read(positions))

    def _decode(self, position: int) -> Array:
        picture = pictures.with_alpha(self._cells[position]).convert("RGB")  # As torchvision's loader does.
        return self._step.image_input.pixels(picture, self._step.channels)
