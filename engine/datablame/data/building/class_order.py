"""Which class each output of a model, or each column of stored probabilities, stands for.

The user's word comes first, then the names, and then the evidence of the training rows.
"""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import optimize, special

from datablame.data.label_parsing import class_indices
from datablame.data.predictions import Predictions
from datablame.data.rows import Dataset, Expectations, Rows
from datablame.errors import DataError, listing
from datablame.numerics.arrays import Array
from datablame.remarks import Remark, Remedy

_ROUNDING = 0.02
"""Probabilities that were saved with two decimals add up to 1 within this."""
_FALSE_REORDERING = 0.01
"""The most that the chance may be of leaving the usual order for outputs that say nothing about the labels."""
_TRAINED = 0.9
"""The share of a constant's loss that a network has to get below. Random weights often tell distinct classes apart."""
_WORD = re.compile(r"(?<![^\W_])-\d+|\d+|[<>=+]+|[A-Z]?[a-z]+|[^\W\d_]+")


def is_open(data: Dataset, expects: Expectations) -> bool:
    """Whether the model only numbers its classes, and the labels are not those numbers."""
    numbers = np.arange(len(data.classes))
    positions = class_indices(pd.Series(data.classes), numbers if expects.classes is None else expects.classes)
    return not np.array_equal(positions, numbers)


def notice(classes: Array, order: Array) -> Remark:
    """`classes` are in the model's order, which `by_evidence` gave as `order`."""
    pairs = ", ".join(f"{name!r} as {position}" for position, name in enumerate(classes[:6].tolist()))
    fact = f"The model numbers its classes; took {pairs}{', and so on' if len(classes) > 6 else ''}{_reason(order)}; "
    return Remark.notice("label", fact, Remedy("classes"), " if its order is another.")


def _reason(order: Array) -> str:
    """Outputs that are backwards by mistake look the same, so the user has to learn that they were turned round."""
    return "" if (order == np.arange(len(order))).all() else ", since the labels contradict the sorted order"


def sample(labels: Array, count: int, seed: int) -> Array:
    """Positions of `count` rows, or ten for each class if that is more, with the classes as even as they can be."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    turns = pd.Series(shuffled).groupby(labels[shuffled]).cumcount().to_numpy()
    return np.sort(shuffled[np.argsort(turns, kind="stable")[: max(count, 10 * (labels.max() + 1))]])


def class_scores(predictions: Predictions, count: int) -> Array:
    """(rows, outputs), from any classifier."""
    return np.eye(count)[predictions.values] if predictions.probabilities is None else predictions.probabilities


def by_evidence(
    scores: Array, rows: Rows, label: Hashable, weights: Array | None = None, *, may_be_untrained: bool = False
) -> Array:
    """The position among the classes of each column of `scores`, (rows, classes). `weights` undo uneven sampling.

    Sorted order and a Categorical's own are both usual, so the one that gives the labels more probability is taken.
    The assignment under which scores and labels covary most replaces it, if paired tests find both that covariance and
    the accuracy higher. Accuracy alone would reorder a model with class weights, and covariance alone cross-validated
    guesses of the base rate, which run against their labels.
    """
    count, labels = scores.shape[1], rows.labels
    weights = np.ones(len(labels)) if weights is None else weights
    centred, is_predicted = scores - scores.mean(axis=0), np.eye(count)[scores.argmax(axis=1)]

    def of_label(values: Array, order: Array) -> Array:
        return np.asarray(values[np.arange(len(labels)), np.argsort(order)[labels]])

    usual = max(_usual_orders(rows, label), key=lambda order: weights @ of_label(scores, order))
    totals = np.zeros((count, count))
    np.add.at(totals, labels, centred)
    best: Array = optimize.linear_sum_assignment(totals.T, maximize=True)[1]
    if may_be_untrained:
        loss = -weights @ np.log(np.maximum(of_label(scores, best), np.finfo(np.float32).eps)) / weights.sum()
        if loss > _TRAINED * special.entr(np.bincount(labels, weights) / weights.sum()).sum():
            return usual
    log_assignments = special.gammaln(count + 1) - special.gammaln(count - (best != usual).sum() + 1)
    deviations = -special.ndtri_exp(np.log(_FALSE_REORDERING) - log_assignments)
    gains = [of_label(values, best) - of_label(values, usual) for values in (centred, is_predicted * weights[:, None])]
    return best if all(gain.mean() * np.sqrt(len(gain)) > deviations * gain.std() for gain in gains) else usual


def _usual_orders(rows: Rows, label: Hashable) -> list[Array]:
    classes, column = rows.target_type.classes, rows.table[label]
    orders = [np.arange(len(classes))]
    if isinstance(column.dtype, pd.CategoricalDtype):
        positions = class_indices(pd.Series(column.cat.categories), classes)
        if sorted(positions[positions >= 0]) == list(range(len(classes))):
            orders.append(positions[positions >= 0])
    return orders


def with_probabilities(
    rows: dict[str, Rows], tables: dict[str, pd.DataFrame], label: Hashable, *, is_ordered: bool
) -> tuple[dict[str, Rows], list[Remark]]:
    """The rows, the training rows first, with their stored probabilities in the order of the classes. Also notices.

    `is_ordered` says that the user gave the classes in the order of the columns.
    """
    train, first = next(iter(rows.values())), next(iter(tables.values()))
    classes, notices = train.target_type.classes, []
    order = np.arange(len(classes)) if is_ordered else _by_names(first.columns, classes)
    reason = ""
    if order is None:
        order = by_evidence(_in_full(first, classes)[train.origins], train, label)
        reason = _reason(order)
    if first.shape[1] == 1:
        took = f"Took the probabilities as those of the class {listing([classes[order[1]]])}"
    else:
        took = f"Took the columns of the probabilities as the classes {listing(classes[order])}"
    if not is_ordered and list(map(str, first.columns)) != list(map(str, classes[order])):
        notices.append(Remark.notice("label", f"{took}{reason}; ", Remedy("classes"), " if that is wrong."))
    placed = {}
    for name, table in tables.items():
        own_order = None
        if set(table.columns) == set(first.columns):
            table = table[first.columns]
        else:
            own_order = _by_names(table.columns, classes)
        values = _in_full(table, classes)[:, np.argsort(order if own_order is None else own_order)]
        placed[name] = replace(rows[name], probabilities=values[rows[name].origins])
    return placed, notices


def _in_full(table: pd.DataFrame, classes: Array) -> Array:
    """A column for each class. A lone one is the second of two."""
    values = table.to_numpy()
    if table.shape[1] == 1 and len(classes) == 2:
        values = np.c_[1 - values, values]
    if values.shape[1] != len(classes):
        raise DataError(
            f"The probabilities have {table.shape[1]} columns and the label has {len(classes)} classes "
            f"({listing(classes, 4)}); give one column for each class."
        )
    if values.min() < 0 or np.abs(values.sum(axis=1) - 1).max() > _ROUNDING:
        raise DataError(
            "The probabilities of a row must lie from 0 to 1 and add up to 1; if they are logits, take their softmax."
        )
    return np.asarray(values / values.sum(axis=1, keepdims=True))


def _by_names(columns: pd.Index, classes: Array) -> Array | None:
    """The class of each column, if names such as `cat`, `p_cat` or, for "negative", `probNeg` settle them all."""
    if list(map(str, columns)) == list(map(str, range(len(columns)))):
        return None
    positions = class_indices(pd.Series(columns, dtype=object), classes).tolist()
    if len(columns) == 1 and len(classes) == 2:
        name, words = set(_words(columns[0])), [set(_words(one)) for one in classes]
        held = [len(one) * (one <= name) for one in words]
        if positions[0] < 0 and (held[0] == held[1] or name & {"not", "non", "no"} - words[0] - words[1]):
            return None
        named = positions[0] if positions[0] >= 0 else int(np.argmax(held))
        return np.array([1 - named, named])
    if min(positions) < 0:
        names = _telling_words(list(classes))
        positions = [_meant(words, names) for words in _telling_words(list(columns))]
    return np.array(positions) if sorted(positions) == list(range(len(classes))) else None


def _words(name: Hashable) -> list[str]:
    return [word.casefold() for word in _WORD.findall(str(name))]


def _telling_words(names: Sequence[Hashable]) -> list[str]:
    """Each name without the words that all of them have."""
    words = [_words(name) for name in names]
    shared = set(words[0]).intersection(*words)
    return [" ".join(word for word in name if word not in shared) for name in words]


def _meant(name: str, classes: list[str]) -> int:
    """The position of the one class that is this name, or else abbreviates it or is abbreviated by it; or -1."""
    matches = [position for position, one in enumerate(classes) if one == name]
    if not matches and name[-1:].isalpha():
        matches = [at for at, one in enumerate(classes) if one and (one.startswith(name) or name.startswith(one))]
    return matches[0] if len(matches) == 1 else -1
