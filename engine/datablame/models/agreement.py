"""How closely a stand-in follows the user's model, in words."""

import numpy as np

from datablame.numerics.arrays import Array
from datablame.numerics.losses import softmax


def in_words(stand_in: Array, model: Array) -> str:
    """Of numbers (rows,), or of probabilities (rows, classes)."""
    if model.ndim == 1:
        distance = np.sqrt(np.mean((stand_in - model) ** 2)) / (np.std(model) or 1)
        return f"its predictions differ from the model's by {distance:.1%} of their spread"
    same = np.mean(stand_in.argmax(axis=1) == model.argmax(axis=1))
    gap = np.abs(stand_in - model).max(axis=1).mean()
    return f"it predicts the model's class on {same:.1%} of the rows, with probabilities {gap:.3f} apart on average"


def of_outputs(stand_in: Array, model: Array, classes: bool) -> str:
    if not classes:
        return in_words(stand_in[:, 0], model[:, 0])
    return in_words(*(softmax(np.c_[0 * z, z] if z.shape[1] == 1 else z) for z in (stand_in, model)))
