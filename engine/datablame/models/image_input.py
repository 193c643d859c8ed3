"""How a network wants its pictures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from datablame.data import pictures
from datablame.data.row_sources import ArraySource, Selection
from datablame.errors import OptionError
from datablame.numerics.arrays import Array

MAX_SIDE = 1024
_HELD_BYTES = 300_000_000


@dataclass(frozen=True)
class ImageInput:
    """Each picture is resized, its values are divided by 255, and then `mean` is taken off and `std` divided out.

    `resize` is a side or (height, width), and by default the commonest size. With `crop`, it is the length of the
    shorter side, and a square is cut from the middle. `mean` and `std` are one number, or one for each channel.
    """

    resize: int | Sequence[int] | None = None
    crop: int | None = None
    mean: float | Sequence[float] = 0.0
    std: float | Sequence[float] = 1.0

    def __post_init__(self) -> None:
        for name, counts in (("resize", (1, 2)), ("crop", (1,)), ("mean", (1, 3)), ("std", (1, 3))):
            given, is_side = getattr(self, name), name in ("resize", "crop")
            if given is None and is_side:
                continue
            values = np.ravel(np.array(given))
            fits = (
                len(values) in counts
                and values.dtype.kind in ("iu" if is_side else "iuf")
                and np.isfinite(values).all()
            )
            if not fits or (name != "mean" and values.min() <= 0) or (is_side and values.max() > MAX_SIDE):
                wanted = f"whole numbers from 1 to {MAX_SIDE}" if is_side else "numbers" + " above 0" * (name == "std")
                raise OptionError(f"{name} takes {' or '.join(map(str, counts))} {wanted}; got {given!r}.")
            object.__setattr__(self, name, values.item() if len(values) == 1 else tuple(values.tolist()))

    def pixels(self, cell: Any, channels: int) -> Array:
        """(channels, height, width), from 0 to 255."""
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
        mean, std = (
            np.reshape(np.array(part, np.float32), (-1, 1, 1))[: pixels.shape[1]] for part in (self.mean, self.std)
        )
        return np.asarray((pixels / np.float32(255) - mean) / std)


@dataclass(frozen=True)
class PictureStep:
    """A preprocessing step, from a column of pictures to what the network takes."""

    how: ImageInput
    channels: int

    @classmethod
    def for_network(cls, how: ImageInput | None, net: Any, sample: Sequence[bytes]) -> "PictureStep":
        how, opened = how or ImageInput(), [pictures.opened(cell) for cell in sample]
        if how.resize is None and how.crop is None:
            size = Counter(picture.size for picture in opened).most_common(1)[0][0]
            how = replace(how, resize=np.minimum(size[::-1], MAX_SIDE).tolist())
        first = next((tensor for tensor in net.parameters() if tensor.ndim > 1), None)
        is_grey = (
            first.shape[1] == 1 if first is not None and first.ndim == 4 else all(one.mode == "L" for one in opened)
        )
        return cls(how, 1 if is_grey else 3)

    def transform(self, features: Any) -> "Pixels":
        return Pixels(self, features.iloc[:, 0].to_numpy())


class Pixels:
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
        return self._step.how.scaled(np.stack([decoded[position] for position in wanted]))

    def select(self, positions: Selection) -> ArraySource:
        return ArraySource(self.read(positions))

    def _decode(self, position: int) -> Array:
        return self._step.how.pixels(self._cells[position], self._step.channels)
