"""Solving A x = b with nothing but products by a positive definite A, for many right-hand sides (k, P) at once.

Written with operators alone, so that they serve arrays and tensors alike. Each right-hand side is solved as
if it were the only one.
"""

from collections.abc import Callable, Iterable
from typing import Any

Product = Callable[[Any], Any]


def conjugate_gradient(product: Product, precondition: Product, b: Any, tolerance: float, iterations: int) -> Any:
    """x, once every relative residual is within `tolerance` or the iterations are spent."""
    x, residual = b * 0, b
    direction = precondition(residual)
    residual_product = _dot(residual, direction)
    threshold = tolerance**2 * _dot(b, b)
    for _ in range(iterations):
        is_unsolved = _dot(residual, residual) > threshold
        if not is_unsolved.any():
            break
        moved = product(direction)
        step_size = is_unsolved * _ratio(residual_product, _dot(direction, moved))
        x = x + step_size * direction
        residual = residual - step_size * moved
        preconditioned = precondition(residual)
        previous_product = residual_product
        residual_product = _dot(residual, preconditioned)
        direction = preconditioned + _ratio(residual_product, previous_product) * direction
    return x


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
    """The largest ‖b − A x‖ / ‖b‖ in the preconditioner's norm, where one large feature cannot hide the others."""
    residual = b - product(x)
    return float(_ratio(_dot(residual, precondition(residual)), _dot(b, precondition(b))).max() ** 0.5)


def _dot(first: Any, second: Any) -> Any:
    return (first * second).sum(1)[:, None]


def _ratio(numerator: Any, denominator: Any) -> Any:
    """With 0 / 0 as 0."""
    return numerator / (denominator + (denominator == 0))
