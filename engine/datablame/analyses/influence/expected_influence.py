"""Influence over retrainings with other seeds: how much of a ranking is the luck of one run?"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from datablame.context.row_ids import Ids, target_positions
from datablame.context.study_context import StudyContext
from datablame.errors import OptionError
from datablame.estimators import registry
from datablame.estimators.declaration import Estimator, Problem
from datablame.estimators.shared import retraining, running
from datablame.estimators.shared.halves import RefitOptions
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array
from datablame.progress import expect, in_stages
from datablame.remarks import Remark
from datablame.results import Table

_MOST_SEEDS = 1000
"""Each is a fit, and the spread settles long before."""
_TOP = 10
_STEADY_SHARE = 0.8
"""A row that is among the top ten in this share of the retrainings does not owe its place to luck."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ExpectedInfluence(Table):
    """By training row id: the mean `score`, its `spread`, and how often it is in the `top_ten` or `bottom_ten`."""

    method: str
    seeds: int
    notes: list[Remark]

    @property
    def summary(self) -> str:
        helpful, harmful = (self.table[["top_ten", "bottom_ten"]] >= _STEADY_SHARE).sum()
        return (
            f"{helpful} of the ten most helpful rows and {harmful} of the ten most harmful stay there in at least "
            f"{math.ceil(_STEADY_SHARE * self.seeds)} of {self.seeds} retrainings."
        )


def expected_influence(
    context: StudyContext, method: str | None = None, *, targets: Ids = None, seeds: int, options: Mapping[str, Any]
) -> ExpectedInfluence:
    if not isinstance(seeds, Integral) or not 2 <= seeds <= _MOST_SEEDS:
        raise OptionError(f"seeds must be a whole number from 2 to {_MOST_SEEDS:,}; got {seeds!r}.")
    data = context.model_inputs
    estimator = registry.choose(method, context.model, len(data.train), self_influence=False)
    refit, parsed = context.model.get(REFIT), estimator.parse(options)
    if isinstance(parsed, RefitOptions) and parsed.refits is None:  # The question is about one model's luck.
        parsed = replace(parsed, refits=0)
    problem = context.problem(target_positions(targets, data.targets), joint=True)
    context.ranked_targets.record(problem.positions)

    runs = in_stages(
        lambda seed: _scores_under_seed(problem, estimator, parsed, seed=seed),
        range(context.seed + 1, context.seed + 1 + seeds),
        "Retraining with other seeds",
        refit.seconds(),
    )
    values = np.stack(list(runs))
    order = np.argsort(-np.nan_to_num(values), axis=1, kind="stable")
    columns = {
        "score": values.mean(axis=0),
        "spread": values.std(axis=0, ddof=1),
        "top_ten": np.bincount(order[:, :_TOP].ravel(), minlength=len(data.train)) / seeds,
        "bottom_ten": np.bincount(order[:, -_TOP:].ravel(), minlength=len(data.train)) / seeds,
    }
    notes = []
    if np.allclose(values, values[0], rtol=0, atol=1e-4 * np.nanmax(np.abs(values))):
        same = "The seed changes neither this model nor this method, so every retraining gives the same scores."
        notes.append(Remark.note("method", same))
    table = pd.DataFrame(columns, data.train.ids)
    warnings = context.warnings + retraining.reproduction(problem)
    return ExpectedInfluence(table=table, method=estimator.name, seeds=seeds, notes=notes, warnings=warnings)


def _scores_under_seed(problem: Problem, estimator: Estimator[Any], options: Any, *, seed: int) -> Array:
    cache = problem.cache.within("reseeded", seed)

    def compute() -> dict[str, Any]:
        expect("Retraining")
        model = problem.model.reseeded(seed, cache)
        estimator.check_retrained(model)
        scores = running.pairwise(estimator, replace(problem, model=model, seed=seed, cache=cache), options)
        return {"values": scores.values[0]}

    return cache.remember((estimator.name, options, problem.positions), compute)["values"]
