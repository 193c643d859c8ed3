"""Influence by really fitting scikit-learn's own estimators again. Slow, obvious, and free of the engine."""

import numpy as np
from sklearn.base import clone, is_classifier


def usual_loss(model, x, y):
    if is_classifier(model):
        return -np.log(np.maximum(model.predict_proba(x)[np.arange(len(y)), np.searchsorted(model.classes_, y)], 1e-6))
    return (model.predict(x) - y) ** 2


def refit(model, train, weights):
    """The model under other row weights, with its penalty as strong against the summed loss as it was."""
    again, (x, y) = clone(model), train
    if type(model).__name__ in ("Lasso", "ElasticNet", "PoissonRegressor", "GammaRegressor", "TweedieRegressor"):
        again.alpha *= getattr(model, "total_weight", len(y)) / weights.sum()
    kept = weights > 0
    return again.fit(x[kept], y[kept], **({} if (weights[kept] == 1).all() else {"sample_weight": weights[kept]}))


def leave_one_out(model, train, test, loss=usual_loss, weights=None):
    """(targets, training rows)."""
    weights = np.ones(len(train[1])) if weights is None else weights
    before = loss(refit(model, train, weights), *test)
    others = 1 - np.eye(len(weights))
    return np.stack([loss(refit(model, train, weights * mask), *test) - before for mask in others], axis=1)


def weight_slopes(model, train, test, loss=usual_loss, step=1e-3):
    """Minus the derivative of each target's loss in each row's weight, by central differences."""
    ones = np.ones(len(train[1]))
    return np.stack(
        [
            (loss(refit(model, train, ones - move), *test) - loss(refit(model, train, ones + move), *test)) / (2 * step)
            for move in step * np.eye(len(ones))
        ],
        axis=1,
    )
