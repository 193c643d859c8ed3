"""Running an estimator with its options. With `refits`, it runs on each retrained model and the scores are averaged."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from datablame import remarks
from datablame.estimators.declaration import Estimator, Problem, Scores
from datablame.estimators.shared import halves, retraining
from datablame.models.capabilities.kernel import SubsetFits
from datablame.models.model import MODEL_ON_OTHER_ROWS
from datablame.numerics.arrays import Array
from datablame.parallel.pool import Local
from datablame.remarks import Remark
from datablame.results import Unit

Method = Callable[[Problem, Any], Scores]


def pairwise(estimator: Estimator[Any], problem: Problem, options: Any) -> Scores:
    assert estimator.pairwise is not None
    return _run(estimator, estimator.pairwise, problem, options, question=(problem.positions, problem.joint))


def self_influence(estimator: Estimator[Any], problem: Problem, options: Any) -> Scores:
    assert estimator.self_influence is not None
    return _run(estimator, estimator.self_influence, problem, options, question="self-influence")


def seconds(estimator: Estimator[Any], problem: Problem, options: Any) -> float:
    """The rough cost with an empty cache."""
    once = estimator.seconds(problem, options)
    refits = _averaged_refits(estimator, options)
    return once * refits / 2 + halves.seconds(problem, refits) if refits else once


def _averaged_refits(estimator: Estimator[Any], options: Any) -> int:
    return 0 if estimator.pools_refits else getattr(options, "refits", None) or 0


def _run(estimator: Estimator[Any], method: Method, problem: Problem, options: Any, *, question: object) -> Scores:
    refits = _averaged_refits(estimator, options)
    if not refits:
        return method(problem, options)
    alone = replace(options, refits=None)
    blocks = halves.fitted(
        problem,
        key=(estimator.name, alone, question),
        prepare=lambda: _scores_on_subsets(estimator, method, problem, alone),
        refits=refits,
    )
    values, stderr = halves.mean_and_stderr(block["values"] for block in blocks)
    return Scores(
        values,
        warnings=retraining.reproduction_up_to_seed(problem) + remarks.from_json(blocks[0]["warnings"]),
        stderr=stderr,
        unit=Unit.RANKING,
        notes=[halves.note(blocks), Remark.note("method", "Each row is scored in the models that saw it.")],
    )


def _scores_on_subsets(estimator: Estimator[Any], method: Method, problem: Problem, options: Any) -> SubsetFits:
    # What is sent to another process must not hold the problem's model or its pool.
    retrained, data, cache = problem.model.get(MODEL_ON_OTHER_ROWS), problem.data, problem.cache
    positions, joint = problem.positions, problem.joint

    def on_subset(kept: Array, seed: int) -> Scores:
        subset = replace(data, train=data.train.take(np.flatnonzero(kept)))
        subset_cache = cache.within("retrained", np.packbits(kept), seed)
        model = retrained(subset, seed, subset_cache)
        estimator.check_retrained(model)
        subproblem = Problem(
            model, subset, positions=positions, joint=joint, seed=seed, cache=subset_cache, pool=Local()
        )
        return method(subproblem, options)

    def mean_scores(masks: Array, seeds: Any) -> dict[str, Array]:
        parts = [on_subset(kept, seed) for kept, seed in zip(masks, seeds, strict=True)]
        values = np.zeros((*parts[0].values.shape[:-1], masks.shape[1]))
        for kept, part in zip(masks, parts, strict=True):
            values[..., kept] += part.values
        return {"values": values / masks.sum(axis=0), "warnings": np.array(remarks.to_json(parts[0].warnings))}

    return mean_scores
