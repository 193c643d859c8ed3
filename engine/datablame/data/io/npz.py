"""NumPy archives: reading features and labels, and writing arrays so that reading them runs no code."""

import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from datablame.data import limits
from datablame.errors import DataError, first_line, listing

_FEATURE_NAMES = r"x|images?|imgs?|data|features|arr_0"
_LABEL_NAMES = r"y|labels?|targets?|classes|arr_1"


@dataclass(frozen=True)
class SplitKeys:
    """The names under which one split's arrays are stored."""

    split: str
    """One of "train", "val" or "test", or empty in a file that has no splits."""
    features: str
    labels: str


def read(stream: IO[bytes], name: str) -> tuple[dict[str, Any], list[SplitKeys]]:
    """All its arrays by name, and which of them are features and labels."""
    limits.check_archive(stream, name, limits.MAX_BYTES)
    try:
        with np.load(stream, allow_pickle=False) as stored:
            arrays = dict(stored)
    except Exception as error:  # Zip and NumPy each fail in their own way.
        raise DataError(
            f"{name} could not be read ({first_line(error)}); save plain arrays with numpy.savez."
        ) from error

    split_names = ["train", "val", "test"] if _find_keys(arrays, "train") else [""]
    splits = [keys for split in split_names if (keys := _find_keys(arrays, split))]
    if not splits:
        raise DataError(
            f"{name} holds {listing(arrays)}; name the arrays x and y, or x_train, y_train, x_test and y_test."
        )
    row_shape = arrays[splits[0].features].shape[1:]
    for keys in splits:
        features, labels = arrays[keys.features], arrays[keys.labels]
        if features.ndim == 0 or features.shape[1:] != row_shape or features.shape[:1] != labels.shape[:1]:
            raise DataError(f"The arrays in {name} differ in shape; give one label a row, and rows of one shape.")
    return arrays, splits


def write_arrays(stream: IO[bytes], arrays: Mapping[str, Any]) -> None:
    """An `.npz` file without pickles. Before NumPy 2.2, `savez` stores `allow_pickle=False` as one more array."""
    with zipfile.ZipFile(stream, "w") as bundle:
        for name, array in arrays.items():
            with bundle.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def _find_keys(arrays: dict[str, Any], split: str) -> SplitKeys | None:
    def first_key(names: str) -> str | None:
        pattern = rf"(?i)({names})_?{split}|{split}_?({names})"
        return next((key for key in arrays if re.fullmatch(pattern, key)), None)

    features, labels = first_key(_FEATURE_NAMES), first_key(_LABEL_NAMES)
    return SplitKeys(split, features, labels) if features and labels else None
