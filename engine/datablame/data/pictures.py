"""One picture: the bytes of its file, or an array."""

import io
import warnings
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from datablame.data import limits
from datablame.errors import DataError, TooLargeError
from datablame.results import PICTURE_FORMATS

COLUMN = "picture"
SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif", ".tif", ".tiff")
KEPT_SIDE = 384
"""A study keeps a picture with its shorter side no longer than this."""
_KEPT_BYTES = 200_000


def kept(content: bytes, name: str) -> bytes | None:
    """The file itself if it is small and plain, else a reduced, upright copy. None if it cannot be read."""
    too_large = TooLargeError(f"{name} has over {limits.MAX_PIXELS:,} pixels; shrink it or remove it.")
    try:
        with warnings.catch_warnings(action="ignore"):
            picture: Image.Image = Image.open(io.BytesIO(content), formats=PICTURE_FORMATS)
        if picture.width * picture.height > limits.MAX_PIXELS:
            raise too_large
        is_small = min(picture.size) <= KEPT_SIDE and len(content) <= _KEPT_BYTES
        if is_small and picture.mode in ("L", "RGB") and picture.getexif().get(274, 1) == 1:
            picture.load()
            return content
        picture.draft(None, (2 * KEPT_SIDE, 2 * KEPT_SIDE))
        picture, stream = _plain(ImageOps.exif_transpose(picture)), io.BytesIO()
    except (TooLargeError, Image.DecompressionBombError):
        raise too_large from None
    except Exception:  # Each decoder fails in its own way.
        return None
    longest = min(round(KEPT_SIDE * max(picture.size) / min(picture.size)), 4 * KEPT_SIDE)
    picture.thumbnail((longest, longest))
    picture.save(stream, "PNG" if max(picture.size) <= 128 else "JPEG", quality=92)
    return stream.getvalue()


def _plain(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):
        return from_array(np.asarray(picture))
    if picture.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")).convert("RGB")
    return picture.convert("L" if picture.mode in ("1", "L") else "RGB")


def opened(cell: Any) -> Image.Image:
    if not isinstance(cell, bytes):
        return from_array(cell)
    try:
        return Image.open(io.BytesIO(cell), formats=PICTURE_FORMATS)
    except UnidentifiedImageError as error:
        raise DataError(
            f"A column of bytes is taken for pictures, and {cell[:20]!r} is none; decode it to text, or ignore it."
        ) from error


def are_in(array: Any, flat: bool = False) -> bool:
    """Whether each row of an array is a picture. With `flat`, 784 values that are not negative are one too."""
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "iuf":
        return False
    shape = array.shape[1:]
    if len(shape) == 3 and (shape[0] in (1, 3) or shape[2] in (1, 3)):
        return bool(sorted(shape)[1] >= 8)
    return bool(min(shape) >= 8 if len(shape) == 2 else flat and shape == (784,) and array[:100].min() >= 0)


def from_array(cells: Any) -> Image.Image:
    """Values from 0 to 1 or to 255 keep their brightness, and any others are stretched to fit."""
    cells = cells.reshape(28, 28) if cells.ndim == 1 else cells
    cells = (np.moveaxis(cells, 0, -1) if cells.ndim == 3 and cells.shape[0] in (1, 3) else cells).squeeze()
    if cells.dtype != np.uint8:
        cells = np.nan_to_num(cells.astype(float))
        low, high = cells.min(), cells.max()
        low, high = (low, high) if low < 0 or high > 255 else (0, 1 if high <= 1 else 255)
        cells = ((cells - low) * 255 / (high - low or 1)).round().astype(np.uint8)
    return Image.fromarray(cells)


def as_file(cells: Any) -> bytes:
    stream = io.BytesIO()
    from_array(cells).save(stream, "PNG", compress_level=1)
    return stream.getvalue()
