"""Writing arrays so that reading them runs no code."""

import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np


def write_arrays(stream: IO[bytes], arrays: Mapping[str, Any]) -> None:
    """An `.npz` file without pickles. Before NumPy 2.2, `savez` stores `allow_pickle=False` as one more array."""
    with zipfile.ZipFile(stream, "w") as bundle:
        for name, array in arrays.items():
            with bundle.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
