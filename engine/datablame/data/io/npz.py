"""Features and labels in a NumPy archive."""

import re
from typing import IO, Any

import numpy as np

from datablame.data import limits
from datablame.errors import DataError, first_line, listing

_FEATURES = r"x|images?|imgs?|data|features|arr_0"
_LABELS = r"y|labels?|targets?|classes|arr_1"


def read(stream: IO[bytes], name: str) -> tuple[dict[str, Any], dict[str, tuple[str, str]]]:
    """Its arrays, and for each part (such as train, or none) the keys of its features and labels."""
    limits.check_archive(stream, name, limits.MAX_BYTES)
    try:
        with np.load(stream, allow_pickle=False) as stored:
            arrays = dict(stored)
    except Exception as error:  # Zip and NumPy each fail in their own way.
        raise DataError(
            f"{name} could not be read ({first_line(error)}); save plain arrays with numpy.savez."
        ) from error

    def key(kind: str, part: str) -> str | None:
        return next((one for one in arrays if re.fullmatch(rf"(?i)({kind})_?{part}|{part}_?({kind})", one)), None)

    found = {part: (key(_FEATURES, part), key(_LABELS, part)) for part in ("train", "val", "test")}
    found = found if all(found["train"]) else {"": (key(_FEATURES, ""), key(_LABELS, ""))}
    parts = {part: (x, y) for part, (x, y) in found.items() if x and y}
    if not parts:
        raise DataError(
            f"{name} holds {listing(arrays)}; name the arrays x and y, or x_train, y_train, x_test and y_test."
        )
    if len({arrays[x].shape[1:] for x, _ in parts.values()}) > 1 or any(
        arrays[x].shape[:1] != arrays[y].shape[:1] or not arrays[x].ndim for x, y in parts.values()
    ):
        raise DataError(f"The arrays in {name} differ in shape; give one label a row, and rows of one shape.")
    return arrays, parts
