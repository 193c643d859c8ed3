"""Solving A x = b with nothing but products by a positive definite A, for many right-hand sides (k, P) at once.

Written with operators alone, so that they serve arrays and tensors alike. Each right-hand side is solved as
if it were the only one.
"""

from collections.abc import Callable, Iterable
from typing import Any

Product = Callable[[Any], Any]


def conjugate_gradient(product: Product, precondition: Product, b: Any, tolerance: float, iterations: int) -> Any:
    x, residual = b * 0, b
    direction = precondition(residual)
    agreement, enough = _dot(residual, direction), tolerance**2 * _dot(b, b)
    for _ in range(iterations):
        going = _dot(residual, residual) > enough
        if not going.any():
            break
        moved = product(direction)
        length = going * _ratio(agreement, _dot(direction, moved))
        x, residual = x + length * direction, residual - length * moved
        improved = precondition(residual)
        before, agreement = agreement, _dot(residual, improved)
        direction = improved + _ratio(agreement, before) * direction
    return x


def lissa(products: Iterable[Product], b: Any, scale: float, steps: int) -> Any:
    """The Neumann series x ← x + (b − A x) / scale, where each product may be a noisy one.

    It cannot blow up while `scale` is above A's largest eigenvalue. The second half of the iterates is averaged.
    """
    x, total = b / scale, b * 0
    for step, product in zip(range(steps), products, strict=False):
        x = x + (b - product(x)) / scale
        total = total + x if step >= steps // 2 else total
    return total / (steps - steps // 2)


def largest_eigenvalue(product: Product, start: Any, iterations: int = 15) -> float:
    vector, value = start / _dot(start, start) ** 0.5, 0.0
    for _ in range(iterations):
        vector = product(vector)
        value = float(_dot(vector, vector).sum()) ** 0.5
        vector = vector / (value or 1.0)
    return value


def worst_residual(product: Product, precondition: Product, x: Any, b: Any) -> float:
    """The largest ‖b − A x‖ / ‖b‖ in the preconditioner's norm, where one large feature cannot hide the others."""
    residual = b - product(x)
    return float(_ratio(_dot(residual, precondition(residual)), _dot(b, precondition(b))).max() ** 0.5)


def _dot(first: Any, second: Any) -> Any:
    return (first * second).sum(1)[:, None]


def _ratio(top: Any, bottom: Any) -> Any:
    """With 0 / 0 as 0."""
    return top / (bottom + (bottom == 0))
