"""kNN-Shapley: each row's exact Shapley value for a nearest-neighbour stand-in of the model.

    score = mean over orderings of U(rows before i, and i) − U(rows before i)

U looks at the k rows of a subset that are nearest to the target, in the features that the model sees. The
soft-label utility is the share of them with the target's label, or minus the squared error of their mean.
The original one divides by k even where the subset is smaller. The empty set gets 1 / classes, or the
training mean's squared error, under the first, and a prediction of 0 under the second.

Unit: share of that utility. It describes the data more than the model, and it ignores row weights.

Jia and others, "Efficient Task-Specific Data Valuation for Nearest Neighbor Algorithms", 2019; Wang and Jia,
arXiv 2304.04258.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import joblib
import numpy as np

from datablame.data.rows import Rows
from datablame.estimators.declaration import Estimator, Problem, Scores, option
from datablame.estimators.shared.halves import RefitOptions
from datablame.models.capabilities import EMBEDDING
from datablame.numerics import knn_shapley_values
from datablame.numerics.arrays import Array, Matrix, blocks, dense, squared_norms
from datablame.numerics.threads import on_all_cores
from datablame.progress import track
from datablame.results import Unit


@dataclass(frozen=True)
class Options(RefitOptions):
    k: int = option(5, "How many neighbours vote.", least=1)
    utility: str = option(
        "soft-label",
        "How a subset with fewer than k rows is scored: by the rows it has, or always out of k.",
        allowed=("soft-label", "original"),
    )


def pairwise(problem: Problem, options: Options) -> Scores:
    return _scores(problem, problem.by_targets(_values(problem, problem.targets, options)))


def self_influence(problem: Problem, options: Options) -> Scores:
    parts = [block[:, rows].diagonal().copy() for rows, block in _values(problem, problem.train, options)]
    return _scores(problem, np.concatenate(parts))


def _values(problem: Problem, targets: Rows, options: Options) -> Iterator[tuple[slice, Array]]:
    """Blocks of shape (some targets, training rows)."""
    embedding = problem.model.get(EMBEDDING)
    points, queries = embedding.embed(problem.train), embedding.embed(targets).astype(np.float64, copy=False)
    strips = _strips(points)

    def doubled(strip: slice) -> Matrix:
        return (points[strip] if len(strips) > 1 else points).astype(np.float64, copy=False)

    norms = np.concatenate(on_all_cores(lambda strip: squared_norms(doubled(strip)), strips))
    query_norms = squared_norms(queries)
    values_by_rank = _VALUES_BY_RANK[problem.data.target_type.task]

    def values_for(part: slice) -> Array:
        """One large product, and then a few targets at a time, which stay in the processor's cache."""
        left, values = -2 * queries[part], np.empty((part.stop - part.start, len(norms)))
        for strip in strips:
            values[:, strip] = dense(left @ doubled(strip).T)
        step = max(1, 200_000 // len(norms))
        for start in range(0, len(values), step):
            few = slice(start, start + step)
            order = knn_shapley_values.nearest_first(values[few], norms, query_norms[part][few])
            ranked = values_by_rank(problem.train, order, targets.labels[part][few], options=options)
            for row, positions, sorted_values in zip(values[few], order[:, ::-1], ranked[:, ::-1], strict=True):
                row[positions] = sorted_values
        return values

    target_blocks = blocks(len(targets), len(norms) // 3, least=4)
    for block in track(target_blocks, "Ranking neighbours"):
        step = math.ceil((block.stop - block.start) / joblib.cpu_count())
        parts = [slice(start, min(start + step, block.stop)) for start in range(block.start, block.stop, step)]
        yield from zip(parts, on_all_cores(values_for, parts), strict=True)


def _strips(points: Matrix) -> list[slice]:
    """Distances need double precision. Points that lack it are converted a few at a time, and never all held so."""
    count, width = points.shape
    return [slice(0, count)] if points.dtype == np.float64 else blocks(count, 4 * width)


def _class_values(train: Rows, order: Array, truth: Array, *, options: Options) -> Array:
    matches = (train.labels.take(order[:, ::-1]) == truth[:, None]).view(np.int8)[:, ::-1]
    if options.utility == "original":
        return knn_shapley_values.original_classes(matches, options.k)
    return knn_shapley_values.soft_classes(matches, options.k, len(train.target_type.classes))


def _number_values(train: Rows, order: Array, truth: Array, *, options: Options) -> Array:
    labels = train.labels[order]
    if options.utility == "original":
        return knn_shapley_values.original_numbers(labels, options.k, truth)
    return knn_shapley_values.soft_numbers(labels - truth[:, None], options.k, (train.labels.mean() - truth) ** 2)


_VALUES_BY_RANK = {"classification": _class_values, "regression": _number_values}
"""For each task, the Shapley values (targets, training rows) with each target's nearest row first."""


def _scores(problem: Problem, values: Array) -> Scores:
    warning = "kNN-Shapley counts every training row once, whatever its weight; choose another method to use weights."
    return Scores(values) if (problem.train.weights == 1).all() else Scores(values).warned(warning)


def seconds(problem: Problem, options: Options) -> float:
    return len(problem.train) * (2e-6 + 2e-8 * len(problem.positions))


ESTIMATOR = Estimator(
    name="knn-shapley",
    title="kNN-Shapley",
    family="retraining",
    unit=Unit.NEIGHBOUR_SHARE,
    idea="Shares out a nearest-neighbour model's success among the rows, as a stand-in for your model.",
    formula=(
        r"\frac{1}{n}\sum_{S \not\ni i} \binom{n-1}{|S|}^{-1}\left[U_{k\mathrm{NN}}(S \cup i) - "
        r"U_{k\mathrm{NN}}(S)\right]"
    ),
    assumes="That nearby rows, in the model's features, are what the prediction rests on.",
    cost="One sort of the rows for each target.",
    citation="Jia and others 2019; Wang and Jia 2023",
    needs=(EMBEDDING,),
    options=Options,
    seconds=seconds,
    pairwise=pairwise,
    self_influence=self_influence,
)
