"""The label audit: gather views of each row that never saw it, judge them, and say why in words."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from datablame.analyses.labels import classes, numbers
from datablame.analyses.labels import voters as views
from datablame.analyses.labels.copies import Relatives
from datablame.data import splits
from datablame.data.rows import Dataset
from datablame.errors import Error, TooLargeError
from datablame.models.capabilities import Refit
from datablame.numerics.arrays import Array
from datablame.progress import track

MAX_CELLS = 50_000_000
"""Rows times classes."""
OWN_MODEL_ROWS = 5000
"""Up to this many rows, the user's model is refitted in five folds as one more view."""
SIMILAR = 10


def seconds(count: int) -> float:
    return 0.3 + 4e-4 * min(count, 15_000) + 2.5e-5 * count


def run(data: Dataset, points: Array, relatives: Relatives, model_vote: Array | None, seed: int) -> dict[str, Any]:
    """The fields of `Verdicts` and the nearest rows, for each given row. `model_vote` is the user's model's view."""
    labels, count = data.labelled.labels, len(data.labelled)
    if count * len(data.classes) > MAX_CELLS:
        raise TooLargeError(f"The audit takes up to {MAX_CELLS:,} rows times classes; use a sample of the rows.")
    voting = _voting(data, seed)
    order = np.random.default_rng(seed).permutation(count)
    # One row stands for each set of copies: it alone votes, and they all share its predictions.
    voters_first = order[np.argsort(~voting[order], kind="stable")]
    originals = voters_first[np.unique(relatives.copies[voters_first], return_index=True)[1]]
    voting &= originals[relatives.copies] == np.arange(count)
    voters = order[voting[order]]
    ground = views.Ground(
        points=points if len(originals) == count else points[originals],
        units=np.unique(relatives.units[originals], return_inverse=True)[1],
        voters=relatives.copies[voters],
        seed=seed,
    )
    scale = numbers.Scale(labels[originals]) if data.task == "regression" else None
    values = labels if scale is None else scale.forward(labels)
    makers: list[Callable[[], Any]] = [
        lambda: views.nearest(ground),
        lambda: views.linear(ground),
        lambda: views.kernel(ground, 1.0),
        lambda: views.kernel(ground, 0.25),
        lambda: views.forest(ground, (values if scale is None else np.clip(values, -6, 6))[originals]),
    ]
    nearest, *made = (make() for make in track(makers, "Comparing the rows", seconds(count)))
    made += [views.neighbours(nearest, 10), views.neighbours(nearest, 40)]
    near = np.where(nearest < 0, -1, originals.astype(np.int32)[nearest])[relatives.copies]
    if model_vote is not None and scale is not None:
        model_vote = np.clip(scale.forward(model_vote), -20, 20)

    def vote(answers: Array, weights: Array) -> list[Array]:
        asked = track(made, "Predicting each label without its row", seconds(count) / 2)
        votes = [view(answers[originals], weights[originals]).astype(np.float32)[relatives.copies] for view in asked]
        return votes if model_vote is None else [*votes, model_vote]

    if scale is None:
        one_hot = (labels[:, None] == np.arange(len(data.classes))).astype(np.float32)
        verdicts = classes.judge(vote(one_hot, voting.astype(np.float32)), labels, voters=voters, points=points)
        return vars(verdicts) | {"near": near[:, :SIMILAR].copy(), "is_log": False}
    verdicts = numbers.judge(vote, values, voting, near)
    suggested = _rounded_like(scale.inverse(verdicts.suggested), labels)
    return vars(verdicts) | {"suggested": suggested, "near": near[:, :SIMILAR].copy(), "is_log": scale.is_log}


def _voting(data: Dataset, seed: int) -> Array:
    """Held-out rows that will judge the corrections have no say in them."""
    voting = np.ones(len(data.labelled), bool)
    if data.holds_out:
        voting[data.labelled.ids.get_indexer(data.targets.ids[splits.evaluation_half(data.targets, seed)])] = False
    return voting


def by_folds(refit: Refit, data: Dataset, units: Array, seed: int) -> Array | None:
    """Each given row as the user's model predicts it when fitted without that row's unit, or None if a fit fails."""
    parts = splits.folds(replace(data.labelled, groups=units), 5, seed)
    found = np.zeros((len(parts), max(len(data.classes), 1)), np.float32)
    for part in track(np.unique(parts).tolist(), "Refitting your model in folds", 5 * refit.seconds()):
        try:
            fitted = refit.fit(data.train.take(np.flatnonzero(parts[data.train_positions] != part)))
            made = fitted.predict(data.labelled.take(np.flatnonzero(parts == part)))
        except Error:
            return None
        plain = made.values[:, None] if data.task == "regression" else np.eye(len(data.classes))[made.values]
        found[parts == part] = plain if made.probabilities is None else made.probabilities
    return found


def _rounded_like(values: Array, labels: Array) -> Array:
    """To as many decimals as the labels have."""
    decimals = next(
        (positions for positions in range(7) if np.allclose(labels.round(positions), labels, 0, 1e-12)), None
    )
    return values if decimals is None else values.round(decimals)


def table(data: Dataset, found: dict[str, Array], conflicts: Array) -> pd.DataFrame:
    labels, chance, suggested = data.labelled.labels, found["chance"], found["suggested"]
    flagged = (chance > 0.5) & (suggested != labels)
    spelled = (lambda values: values) if data.task == "regression" else data.classes.__getitem__
    best = suggested if data.task == "regression" else np.where(flagged, suggested, labels)
    columns = {"label": spelled(labels), "suggested": spelled(best), "score": chance, "flagged": flagged}
    return pd.DataFrame(
        {**columns, "reason": _reasons(data, found, conflicts), "alternative": spelled(suggested)}, data.labelled.ids
    )


def _reasons(data: Dataset, found: dict[str, Array], conflicts: Array) -> pd.Categorical:
    near, departure, is_doubted = found["near"], found["departure"], found["chance"] > 0.5
    if data.task == "regression":
        facts = [np.clip(departure, -100, 100).round()]

        def words(errors: int) -> str:
            if abs(errors) < 2:
                return "The label is close to what the other rows predict."
            size = "over 100" if abs(errors) == 100 else abs(errors)
            return (
                f"The label is {size} typical errors {'above' if errors > 0 else 'below'} what the other rows predict."
            )

        return _worded(words, facts, conflicts)
    against = found["judged"] & (is_doubted | (departure > 0.5))
    named = np.where(against, found["suggested"], data.labelled.labels)
    agree = ((data.labelled.labels[near] == named[:, None]) & (near >= 0)).sum(axis=1)

    def sentence(judged: int, against: int, name: int, agree: int, among: int) -> str:
        label = repr(str(data.classes[name]))
        similar = f"{agree} of its {among} most similar rows {'is' if agree == 1 else 'are'}"
        if not judged:
            return f"The features say too little to judge {label}: {similar} labelled so too."
        if not against:
            return f"Nothing speaks clearly against {label}: {similar} labelled so too."
        return (
            f"Models that never saw this row point to {label}, {'and' if 2 * agree >= among else 'though only'} "
            f"{similar} labelled so."
        )

    return _worded(sentence, [found["judged"], against, named, agree, (near >= 0).sum(axis=1)], conflicts)


def _worded(words: Callable[..., str], facts: list[Array], conflicts: Array) -> pd.Categorical:
    """Each distinct set of facts is put in words once."""
    codes, distinct = pd.MultiIndex.from_arrays([fact.astype(int) for fact in (*facts, conflicts)]).factorize()
    texts = [
        f"{words(*values)} An identical row has another label." if in_conflict else words(*values)
        for *values, in_conflict in distinct
    ]
    return pd.Categorical(texts).take(codes)
