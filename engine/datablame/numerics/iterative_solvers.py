"""Solving A x = b with nothing but products by a positive definite A, for many right-hand sides (k, P) at once.

Written with operators alone, so that they serve arrays and tensors alike. Each right-hand side is solved as
if it were the only one.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from datablame.numerics.arrays import Array

Product = Callable[[Any], Any]


def conjugate_gradient(
    product: Callable[[Any, Array], Any], precondition: Product, b: Any, tolerance: float, iterations: int
) -> tuple[Any, float]:
    """x, and the worst relative residual of those that the iterations left above `tolerance`, or else 0.

    Residuals are measured in the preconditioner's norm, where one large feature cannot hide the others. `product`
    gets the vectors that are still unsolved, and their positions in `b`.
    """
    x, residuals, running = b * 0, b, np.arange(len(b))
    directions = precondition(residuals)
    norms = first_norms = _dot(residuals, directions)
    for _ in range(iterations):
        is_unsolved = np.array((norms > tolerance**2 * first_norms)[:, 0].tolist(), bool)
        if not is_unsolved.all():
            running, norms, first_norms = running[is_unsolved], norms[is_unsolved], first_norms[is_unsolved]
            residuals, directions = residuals[is_unsolved], directions[is_unsolved]
        if not len(running):
            return x, 0.0
        moved = product(directions, running)
        lengths = _ratio(norms, _dot(directions, moved))
        x[running] += lengths * directions
        residuals = residuals - lengths * moved
        preconditioned = precondition(residuals)
        previous_norms, norms = norms, _dot(residuals, preconditioned)
        directions = norms / previous_norms * directions
        directions += preconditioned
    worst = float(abs(_ratio(norms, first_norms)).max() ** 0.5)
    return x, worst if worst > tolerance else 0.0


def lissa(products: Iterable[Product], b: Any, scale: float, steps: int) -> Any:
    """The Neumann series x ← x + (b − A x) / scale, where each product may be a noisy one.

    It cannot blow up while `scale` is above A's largest eigenvalue. The second half of the iterates is averaged.
    """
    x, total = b / scale, b * 0
    for step, product in zip(range(steps), products, strict=False):
        x = x + (b - product(x)) / scale
        if step >= steps // 2:
            total = total + x
    return total / (steps - steps // 2)


def largest_eigenvalue(product: Product, start: Any, iterations: int = 15) -> float:
    """By power iteration from `start` (1, P)."""
    vector, value = start / _dot(start, start) ** 0.5, 0.0
    for _ in range(iterations):
        vector = product(vector)
        value = float(_dot(vector, vector).sum()) ** 0.5
        vector = vector / (value or 1.0)
    return value


def worst_residual(product: Product, precondition: Product, x: Any, b: Any) -> float:
    """The largest ‖b − A x‖ / ‖b‖ in the preconditioner's norm."""
    residual = b - product(x)
    return float(_ratio(_dot(residual, precondition(residual)), _dot(b, precondition(b))).max() ** 0.5)


def _dot(first: Any, second: Any) -> Any:
    return (first[:, None] @ second[..., None])[:, 0]


def _ratio(numerator: Any, denominator: Any) -> Any:
    """With 0 / 0 as 0."""
    return numerator / (denominator + (denominator == 0))
