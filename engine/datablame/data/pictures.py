"""One picture: the bytes of its file, or an array."""

import io
import warnings
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from datablame.data import limits
from datablame.errors import DataError, TooLargeError
from datablame.row_display import PICTURE_FORMATS, on_white

COLUMN = "picture"
SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif", ".tif", ".tiff")
_MAX_SIDE = 384
"""A study keeps a picture with its shorter side no longer than this."""
_MAX_UNCHANGED_BYTES = 200_000
"""About what a reduced copy takes, so a file below it gains nothing from one."""
_MIN_SIDE = 8
"""That of scikit-learn's digits. A smaller block is more likely a window of a series."""


def reduced(content: bytes, name: str) -> bytes | None:
    """The file itself if it is small and plain, else a reduced, upright copy. None if it cannot be read."""
    too_large = TooLargeError(f"{name} has over {limits.MAX_PIXELS:,} pixels; shrink it or remove it.")
    try:
        with warnings.catch_warnings(action="ignore"):
            picture: Image.Image = Image.open(io.BytesIO(content), formats=PICTURE_FORMATS)
        if picture.width * picture.height > limits.MAX_PIXELS:
            raise too_large
        is_small = min(picture.size) <= _MAX_SIDE and len(content) <= _MAX_UNCHANGED_BYTES
        if is_small and picture.mode in ("L", "RGB") and picture.getexif().get(ExifTags.Base.Orientation, 1) == 1:
            picture.load()
            return content
        picture.draft(None, (2 * _MAX_SIDE, 2 * _MAX_SIDE))
        picture = in_plain_mode(ImageOps.exif_transpose(picture))
    except (TooLargeError, Image.DecompressionBombError):
        raise too_large from None
    except Exception:  # Each decoder fails in its own way.
        return None
    longest = min(round(_MAX_SIDE * max(picture.size) / min(picture.size)), 4 * _MAX_SIDE)
    picture.thumbnail((longest, longest))
    stream = io.BytesIO()
    picture.save(stream, "PNG" if max(picture.size) <= 128 or picture.mode == "RGBA" else "JPEG", quality=92)
    return stream.getvalue()


def in_plain_mode(picture: Image.Image) -> Image.Image:
    """Grey or RGB, with an alpha channel only if something shows through."""
    if picture.mode.startswith(("I", "F")):
        return from_array(np.asarray(picture))
    if picture.has_transparency_data and np.min(np.asarray(picture.convert("RGBA"))[..., 3]) < 255:
        return picture.convert("RGBA")
    return picture.convert("L" if picture.mode in ("1", "L") else "RGB")


def opened(cell: Any) -> Image.Image:
    """As people see it."""
    seen: Image.Image = on_white(with_alpha(cell))
    return seen


def with_alpha(cell: Any) -> Image.Image:
    """For a user's model, which has its own way with transparency."""
    if isinstance(cell, Image.Image):
        return cell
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
    if len(shape) == 3:
        has_channels = shape[0] in (1, 3) or shape[2] in (1, 3)
        return has_channels and sorted(shape)[1] >= _MIN_SIDE
    if len(shape) == 2:
        return bool(min(shape) >= _MIN_SIDE)
    return bool(flat and shape == (784,) and array[:100].min() >= 0)


def from_array(pixels: Any) -> Image.Image:
    [picture], [black], [gain] = levels(pixels[None])
    return Image.fromarray(np.rint((picture - black) * gain).astype(np.uint8).squeeze())


def levels(arrays: Any) -> tuple[Any, Any, Any]:
    """Many pictures as (pictures, height, width, channels), with each one's black and the gain that makes white 255.

    A picture with values from 0 to 1 or to 255 keeps its brightness, and any other is stretched to fit.
    """
    ends = np.array([end(arrays.reshape(len(arrays), -1), axis=1) for end in (np.min, np.max)], float)
    if not np.isfinite(ends).all():
        return levels(np.nan_to_num(arrays))
    if arrays.ndim < 4:
        arrays = arrays.reshape(-1, 28, 28, 1) if arrays.ndim == 2 else arrays[..., None]
    elif arrays.shape[1] in (1, 3):  # Channels first.
        arrays = np.moveaxis(arrays, 1, -1)
    if arrays.dtype == np.uint8:
        return arrays, np.zeros(len(arrays)), np.ones(len(arrays))
    black, white = ends
    is_plain = (black >= 0) & (white <= 255)
    black, span = np.where(is_plain, 0, black), np.where(is_plain, np.where(white <= 1, 1, 255), white - black)
    return arrays, black, 255 / np.where(span > 0, span, 1)


def as_file(pixels: Any) -> bytes:
    stream = io.BytesIO()
    from_array(pixels).save(stream, "PNG", compress_level=1)
    return stream.getvalue()
