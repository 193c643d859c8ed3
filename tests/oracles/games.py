"""Shapley values by enumerating every subset."""

from itertools import combinations
from math import comb

import numpy as np


def shapley(utility, players):
    worth = {
        subset: utility(list(subset)) for size in range(players + 1) for subset in combinations(range(players), size)
    }
    return np.array(
        [
            sum(
                (worth[tuple(sorted((*subset, player)))] - value) / (players * comb(players - 1, len(subset)))
                for subset, value in worth.items()
                if player not in subset
            )
            for player in range(players)
        ]
    )


def neighbour_utility(train, point, truth, k, soft, classes):
    x, y = train

    def utility(subset):
        nearest = y[sorted(subset, key=lambda row: np.linalg.norm(x[row] - point))[:k]]
        if classes and soft:
            return (nearest == truth).mean() if subset else 1 / classes
        if classes:
            return (nearest == truth).sum() / k
        prediction = nearest.sum() / k if not soft else nearest.mean() if subset else y.mean()
        return -((prediction - truth) ** 2)

    return utility
