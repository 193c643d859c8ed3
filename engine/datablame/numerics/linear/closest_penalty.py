"""The L2 penalty under which a linear layer, refitted, stays closest to where it is."""

import numpy as np

from datablame.numerics.arrays import Array, blocks, dense
from datablame.numerics.objective import Objective


def closest_penalty(objective: Objective, theta: Array) -> float:
    """`objective` has no penalty. A refit is taken as one Newton step, with one curvature for all outputs.

    With G the features' weighted Gram matrix, that step is δ = (G + λ)⁻¹ (g + λθ), and it moves the outputs by δᵀGδ.
    """
    gram = np.zeros((len(theta), len(theta)))
    for rows in blocks(len(objective.labels), len(theta) + theta.shape[1]):
        x, curvature = dense(objective.features[rows]), objective.curvature_diagonals(theta, rows)
        gram += x.T @ (x * curvature.sum(axis=1, keepdims=True)) / max(theta.shape[1] - 1, 1)
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    eigenvalues = np.maximum(eigenvalues, 0)[:, None]
    # In the basis of the eigenvectors.
    gradient = eigenvectors.T @ (objective.features.T @ objective.residuals(theta))
    parameters = eigenvectors.T @ theta
    # The floor keeps the refit finite where the classes separate.
    strengths = max(float(eigenvalues.mean()), 1e-9) * np.logspace(-3, 1, 17)
    output_shifts = [
        (eigenvalues * ((gradient + strength * parameters) / (eigenvalues + strength)) ** 2).sum()
        for strength in strengths
    ]
    return float(f"{strengths[np.argmin(output_shifts)]:.2g}")
