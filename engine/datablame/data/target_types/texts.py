"""Labels that are texts, which a language model learns to write."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from datablame.data.predictions import Predictions
from datablame.data.target_types.protocol import EncodedColumn, TargetType
from datablame.errors import OptionError, UnavailableError
from datablame.numerics.arrays import Array
from datablame.pandas_versions import TEXT


def refuse_texts(target_type: TargetType, question: str) -> None:
    """For a question that only classes and numbers can answer."""
    if isinstance(target_type, Texts):
        _refuse(question)


def _refuse(question: str = "This question") -> NoReturn:
    raise UnavailableError(
        f"{question} needs a label that is a class or a number, and this model writes texts; ask which rows are "
        "behind an answer, or which are memorised."
    )


@dataclass(frozen=True)
class Texts(TargetType):
    """Only the language model itself has a loss for a text, so whatever would fit another model is refused."""

    task = "generation"
    loss_name = "text loss"

    def with_positive(self, name: Any) -> "Texts":
        raise OptionError("The model writes texts, so there is no positive class; leave positive out.")

    def encode_column(self, column: pd.Series, data_name: str) -> EncodedColumn:
        return EncodedColumn(column.astype(TEXT).to_numpy(object, na_value=""), column.notna().to_numpy())

    def encode(self, values: Sequence[Any]) -> Array:
        if not all(isinstance(value, str) and value.strip() for value in values):
            raise OptionError("A new label of a language model is a text that is not empty; give one.")
        return np.array(values, object)

    def is_determined_by(self, labels: Array, feature_ranks: Array) -> bool:
        return False

    def can_fit(self, labels: Array) -> bool:
        return len(labels) >= 1

    def baseline(self, train_labels: Array, train_weights: Array, labels: Array) -> Predictions:
        """No constant answer has a loss."""
        return Predictions(np.full(len(labels), ""), np.full(len(labels), np.nan))

    def _unavailable(self, *arguments: Any, **keywords: Any) -> NoReturn:
        _refuse()

    for_estimator = standardisation = constant_scores = outputs_from_scores = likelihood_derivatives = _unavailable
    toward_label = prediction_gradient = as_losses = _unavailable

    @property
    def loss(self) -> NoReturn:
        _refuse()

    @property
    def output_count(self) -> NoReturn:
        _refuse()
