"""The two matrices through which a layer's gradients are projected, one for its outputs and one for its inputs.

For a class or a number, both are random and of like size. A text's gradient has a term for each token, which differ
most in their outputs, and random noise would drown the one term that matters. So a language model gets a wide random
matrix for the outputs, and the few leading principal directions of the inputs.
"""

import math
from collections.abc import Sequence

import numpy as np

from datablame.numerics.arrays import Array
from datablame.numerics.low_rank_inverse import LowRankInverse, leading_eigenvectors

Shape = tuple[int, int]

_INPUT_DIRECTIONS = 4
_RANK = 128
_DAMPING = 0.3
"""Of the whitening, as a share of the mean eigenvalue."""


def reduced_shapes(shapes: Sequence[Shape], dimensions: int, *, writes: bool) -> list[Shape]:
    """Of the layers' projected gradients. What a small layer cannot use goes to the larger ones."""
    reduced, left = {}, dimensions
    for done, number in enumerate(sorted(range(len(shapes)), key=lambda number: math.prod(shapes[number]))):
        outputs, inputs = shapes[number]
        cells = max(1, left // (len(shapes) - done))
        kept_inputs = min(inputs, cells, _INPUT_DIRECTIONS if writes else math.isqrt(cells))
        kept_outputs = min(outputs, cells // kept_inputs)
        reduced[number] = kept_outputs, min(inputs, cells // kept_outputs)
        left -= math.prod(reduced[number])
    return [reduced[number] for number in range(len(shapes))]


def random_matrix(width: int, dimensions: int, random: np.random.Generator) -> Array:
    """(width, dimensions), with orthogonal columns. It loses nothing where the two are equal."""
    return _orthonormal(random.standard_normal((width, dimensions), np.float32)) * math.sqrt(width / dimensions)


def for_texts(outputs: Array, inputs: Array, shape: Shape, *, whitened: bool, seed: Sequence[int]) -> list[Array]:
    """From a sample of the layer's two factors, each (tokens, width).

    Whitening keeps common tokens from outweighing rare ones, and gives each layer a like say.
    """
    random = np.random.default_rng(seed)
    left = random_matrix(outputs.shape[1], shape[0], random)
    directions = _spectrum(inputs).vectors[::-1][: shape[1]].T
    others = random.standard_normal((len(directions), shape[1] - directions.shape[1]), np.float32)
    right = _orthonormal(np.c_[directions, others])
    if not whitened or not outputs.any() or not inputs.any():
        return [left, right]
    spectrum, damping = _spectrum(outputs), _DAMPING * np.square(outputs).sum() / outputs.shape[1]
    shrinkage = 1 - np.sqrt(damping / (spectrum.values + damping))
    left = (left - spectrum.vectors.T * shrinkage @ (spectrum.vectors @ left)) / np.sqrt(damping)
    return [left, right / (np.median(np.linalg.norm(inputs @ right, axis=1)) or 1)]


def _spectrum(factors: Array) -> LowRankInverse:
    return leading_eigenvectors(lambda rows: rows @ factors.T @ factors, width=factors.shape[1], rank=_RANK, seed=0)


def _orthonormal(columns: Array) -> Array:
    basis, triangle = np.linalg.qr(columns)
    return np.asarray(np.where(triangle.diagonal() < 0, -basis, basis))
