"""From a study's rows to the numbers that a network takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from datablame.data.row_sources import RowSource, Selection, as_row_source
from datablame.data.rows import Rows
from datablame.errors import ModelError, listing
from datablame.models.pipeline.inputs import rejected
from datablame.models.pipeline.parts import Parts
from datablame.numerics.arrays import Array

Encode = Callable[[Rows], RowSource]


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """Rows as numbers, with labels on the scale that the network was trained on."""

    inputs: RowSource
    labels: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, positions: Selection) -> "EncodedRows":
        return EncodedRows(self.inputs.select(positions), self.labels[positions], self.weights[positions])


def encoder(steps: tuple[Any, ...]) -> Encode:
    """The function that takes rows through these fitted preprocessing steps. The last may return a `RowSource`."""

    def encode(rows: Rows) -> RowSource:
        try:
            features = Parts(steps, None).transform(rows.features)
        except Exception as error:  # The user's own code runs here.
            raise rejected(error) from error
        return as_row_source(_as_numbers(features))

    return encode


def _as_numbers(features: Any) -> Any:
    if isinstance(features, pd.DataFrame):
        if text := [name for name, dtype in features.dtypes.items() if dtype.kind not in "iufb"]:
            raise ModelError(
                f"A network takes numbers, and {listing(text, 3)} holds none; ignore that column, or give the "
                "fitted preprocessor too, or a transformer's tokenizer."
            )
        return features.to_numpy(float, na_value=np.nan)
    if hasattr(features, "dtype") and features.dtype.kind not in "iufb":
        raise ModelError("A network takes numbers, and X holds other things; give the fitted preprocessor too.")
    return features
