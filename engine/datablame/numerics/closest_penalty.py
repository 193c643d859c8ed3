"""The L2 penalty under which a linear layer, refitted, stays closest to where it is."""

import numpy as np

from datablame.numerics.arrays import Array, blocks, dense
from datablame.numerics.objective import Objective


def closest_penalty(objective: Objective, theta: Array) -> float:
    """`objective` has no penalty. A refit is taken as one Newton step, with one curvature for all outputs.

    With G the features' weighted Gram matrix, that step is δ = (G + λ)⁻¹ (g + λθ), and it moves the outputs by δᵀGδ.
    """
    gram = np.zeros((len(theta), len(theta)))
    for rows in blocks(len(objective.labels), len(theta) + theta.shape[1] ** 2):
        x, curvature = dense(objective.features[rows]), objective.curvatures(theta, rows)
        gram += x.T @ (x * np.trace(curvature, axis1=1, axis2=2)[:, None]) / max(theta.shape[1] - 1, 1)
    values, vectors = np.linalg.eigh(gram)
    values = np.maximum(values, 0)[:, None]
    slope, position = vectors.T @ (objective.features.T @ objective.residuals(theta)), vectors.T @ theta
    # The floor keeps the refit finite where the classes separate.
    tried = max(float(values.mean()), 1e-9) * np.logspace(-3, 1, 17)
    moves = [(values * ((slope + strength * position) / (values + strength)) ** 2).sum() for strength in tried]
    return float(f"{tried[np.argmin(moves)]:.2g}")
