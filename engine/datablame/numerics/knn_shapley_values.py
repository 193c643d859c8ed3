"""Exact Shapley values for nearest-neighbour utilities, by recursion from the farthest row inwards.

Every function takes arrays of shape (targets, n), with each target's rows sorted nearest first, and
returns the values in that order. Ranks in the comments count from 1.
"""

import numpy as np

from datablame.numerics.arrays import Array


def nearest_first(products: Array, row_norms: Array, target_norms: Array) -> Array:
    """Row positions by Euclidean distance from each target. Equal distances keep the rows' order.

    `products` are -2 times those of the targets with the rows. The result lies in memory farthest first, which is the
    way that the recursion runs.
    """
    distances = products + row_norms
    distances += target_norms[:, None]
    # Non-negative floats sort as their bits do. With the position in the lowest bits, one plain sort is
    # both stable and several times faster than a stable argsort.
    keys = np.abs(distances, out=distances).view(np.int64)
    position_bits = (1 << max(len(row_norms).bit_length(), 20)) - 1
    keys += (position_bits + 1) // 2
    keys &= ~position_bits
    np.subtract(np.arange(0, -len(row_norms), -1), keys, out=keys)
    keys.sort(axis=1)
    np.negative(keys, out=keys)
    keys &= position_bits
    return np.asarray(keys[:, ::-1])


def original_classes(matches: Array, k: int) -> Array:
    """U(S) = Σ a over the nearest min(k, |S|), divided by k."""
    count = matches.shape[1]
    weights = 1 / np.maximum(k, np.arange(1, count))
    return _recurse_from_farthest(matches[:, -1] / max(count, k), np.diff(matches), -weights)


def soft_classes(matches: Array, k: int, classes: int) -> Array:
    """U(S) = the mean of a over the nearest min(k, |S|), and U(∅) = 1 / classes."""
    count = matches.shape[1]
    k = min(k, count)
    harmonic = (1 / np.arange(2, k + 1)).sum()
    farthest = (matches[:, -1] - matches[:, :-1].mean(axis=1)) * harmonic + matches[:, -1] - 1 / classes
    weights = harmonic / (count - 1) + 1 / np.maximum(k, np.arange(1, count))
    return _recurse_from_farthest(farthest / count, np.diff(matches), -weights)


def soft_numbers(errors: Array, k: int, empty_loss: Array) -> Array:
    """U(S) = −(the mean of e over the nearest min(k, |S|))², and U(∅) = −empty_loss. Needs three rows."""
    n = errors.shape[1]
    k = min(k, n)
    sizes, last, nearer = np.arange(1, k), errors[:, -1:], errors[:, :-1]
    total, squares = nearer.sum(axis=1, keepdims=True), (nearer**2).sum(axis=1, keepdims=True)
    before = sizes * squares / (n - 1) + sizes * (sizes - 1) * (total**2 - squares) / ((n - 1) * (n - 2))
    after = before + 2 * sizes * total / (n - 1) * last + last**2
    farthest = (empty_loss - last[:, 0] ** 2 + (before / sizes**2 - after / (sizes + 1) ** 2).sum(axis=1)) / n

    rank = np.arange(1, n)
    both_near = np.minimum(k, rank) * np.minimum(k - 1, rank - 1) / (2 * rank * np.maximum(rank - 1, 1))
    both_near -= (k - 1) * (k - 2) / (2 * (n - 1) * (n - 2))
    pair = nearer + errors[:, 1:]
    others = (total + last - pair) / (n - 2)
    cross_terms = both_near * _sums_before(nearer) + _sums_after(both_near * errors[:, 1:])
    small_sets = (pair * (1 / sizes**2).sum() + 2 * others * ((sizes - 1) / sizes**2).sum()) / (n - 1)
    full_sets = (pair * (np.minimum(k, rank) / rank - (k - 1) / (n - 1)) + 2 * cross_terms) / k**2
    return _recurse_from_farthest(farthest, np.diff(errors), small_sets + full_sets)


def original_numbers(labels: Array, k: int, truth: Array) -> Array:
    """U(S) = −(Σ y over the nearest min(k, |S|), divided by k, minus the truth)².

    The square expands into terms of one row, which the class recursion values, and terms of two rows j < l.
    Such a term is earned when both are among the k nearest, a game among the first l rows: each of the two
    is worth `member`, and the others share what is left.
    """
    rank = np.arange(1, labels.shape[1] + 1)
    near = np.minimum(k, rank)
    member = near * (near - 1) / (2 * rank * np.maximum(rank - 1, 1))
    other = np.where(rank > k, -2 * member / np.maximum(rank - 2, 1), 0)
    before = _sums_before(labels)
    pairs = labels * (member * before + _sums_after((member - other) * labels))
    pairs += _sums_after(other * labels * before)
    return np.asarray(original_classes(2 * truth[:, None] * labels - labels**2 / k, k) - 2 * pairs / k**2)


def _recurse_from_farthest(farthest: Array, differences: Array, weights: Array) -> Array:
    """φ_n = farthest and φ_i = φ_{i+1} + differences_i · weights_i."""
    values = np.empty((len(farthest), differences.shape[1] + 1))
    values[:, 0] = farthest
    np.multiply(differences[:, ::-1], weights[..., ::-1], out=values[:, 1:])
    return np.asarray(np.cumsum(values, axis=1, out=values)[:, ::-1])


def _sums_before(values: Array) -> Array:
    return np.asarray(np.cumsum(values, axis=1) - values)


def _sums_after(values: Array) -> Array:
    return _sums_before(values[:, ::-1])[:, ::-1]
