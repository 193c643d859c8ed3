"""How closely a stand-in follows the user's model, in words."""

from typing import TYPE_CHECKING

import numpy as np

from datablame.numerics.arrays import Array
from datablame.numerics.losses import softmax

if TYPE_CHECKING:
    from datablame.data.predictions import Predictions


def gap(refit: "Predictions", model: "Predictions") -> str | None:
    """How a refit differs from the model, or None if it is within a solver's tolerance of it."""
    distance = np.sqrt(np.mean((refit.outputs - model.outputs) ** 2))
    is_near = distance <= 0.02 * np.std(model.outputs) + 1e-9
    if model.values.dtype.kind == "f":
        return None if is_near else in_words(refit.values, model.values)
    same = float(np.mean(refit.values == model.values))
    if is_near and same >= 0.99:
        return None
    if refit.probabilities is None or model.probabilities is None:
        apart = np.abs(refit.losses - model.losses).mean()
        return f"{_same_class(same)}, with losses {apart:.3f} apart on average"
    return f"{_same_class(same)}, {_apart(refit.probabilities, model.probabilities)}"


def in_words(stand_in: Array, model: Array) -> str:
    """Of numbers (rows,), or of probabilities (rows, classes)."""
    if model.ndim == 1:
        distance = np.sqrt(np.mean((stand_in - model) ** 2)) / (np.std(model) or 1)
        return f"its predictions differ from the model's by {distance:.1%} of their spread"
    return f"{_same_class(np.mean(stand_in.argmax(axis=1) == model.argmax(axis=1)))}, {_apart(stand_in, model)}"


def _same_class(share: float) -> str:
    return f"it predicts the model's class on {share:.1%} of the rows"


def _apart(stand_in: Array, model: Array) -> str:
    return f"with probabilities {np.abs(stand_in - model).max(axis=1).mean():.3f} apart on average"


def of_outputs(stand_in: Array, model: Array, classes: bool) -> str:
    if not classes:
        return in_words(stand_in[:, 0], model[:, 0])
    return in_words(*(softmax(np.c_[0 * z, z] if z.shape[1] == 1 else z) for z in (stand_in, model)))
