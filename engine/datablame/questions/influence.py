"""Which rows are behind these predictions?"""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from datablame import results
from datablame.analyses import cooks
from datablame.errors import OptionError, UnavailableError, choices
from datablame.estimators import registry, retraining
from datablame.estimators.declaration import Estimator, Scores
from datablame.models.capabilities import LINEAR_HEAD, REFIT
from datablame.models.linear_head import LinearHead
from datablame.numerics.arrays import Array
from datablame.progress import expect, in_stages
from datablame.results import Influence, Unit
from datablame.workbench import Workbench, target_places

Ids = Iterable[Hashable] | None
MEASURES = ("loss", "prediction")


def scored(
    bench: Workbench,
    method: str | None,
    targets: Ids,
    joint: bool,
    against: Ids,
    measure: str,
    options: Mapping[str, Any],
) -> Influence:
    data = bench.data
    if measure not in MEASURES:
        raise OptionError(f"There is no measure {measure!r}; {choices(measure, MEASURES)}")
    estimator = registry.choose(method, bench.model, len(data.train), own=False)
    parsed, places = estimator.parse(options), target_places(targets, data.targets)
    others = None if against is None else target_places(against, data.targets)
    joint = bool(joint) or others is not None
    fits = joint or len(places) * len(data.train) <= results.MAX_VALUES
    averaged = joint or not fits

    def on(some: Array, together: bool = False) -> Scores:
        bench.ranked.record(some)
        return (
            bench.scores(estimator, parsed, some, together)
            if measure == "loss"
            else of_prediction(bench, estimator, parsed, some, together)
        )

    second_slice = None if others is None else on(others, True)

    def explained(some: Array, together: bool = False) -> Scores:
        scores = on(some, together)
        return scores if second_slice is None else _difference(scores, second_slice, 1.0)

    scores = explained(places, averaged)
    gap = ["A positive score narrows the gap: without the row, the first slice would fall further behind the second."]
    return Influence(
        method=estimator.name,
        unit=scores.unit or estimator.unit,
        target_ids=data.targets.ids[places],
        train_ids=data.train.ids,
        joint=joint,
        measure=measure if others is None else "gap",
        stderr=scores.stderr if fits else None,
        warnings=scores.warnings,
        notes=scores.notes + gap * (others is not None and measure == "loss"),
        _values=scores.values if fits else None,
        # Not `@`, whose threads would go on spinning against PyTorch's.
        _mean=scores.values[0] if averaged else np.einsum("t,ti->i", bench.problem(places).shares, scores.values),
        _rows=bench.read.train.shown,
        _compute=lambda some: explained(target_places(some, data.targets)).values,
    )


def of_prediction(bench: Workbench, estimator: Estimator[Any], options: Any, places: Array, joint: bool) -> Scores:
    """Every method explains a loss, so the prediction is put as one.

    For classes, it is the loss of the predicted class. For a number f, squared errors against p + L and p − L differ
    by −4L (f − p), which is the prediction exactly.
    """
    predicted = bench.predictions(bench.data.targets).values
    if bench.data.task == "classification":
        scores = bench.scores(estimator, options, places, joint, predicted)
        return replace(scores, notes=[*scores.notes, "A positive score supports the predicted class, right or wrong."])
    is_squared = bench.model.loss_name == "squared error"
    reach = bench.data.train.labels.std() or 1.0
    reach = min(reach, predicted.min() / 2) if not is_squared or bench.inputs.model.settings.label_transform else reach
    above, below = (bench.scores(estimator, options, places, joint, predicted + step) for step in (reach, -reach))
    scores = _difference(above, below, 1 / (4 * reach))
    unit = Unit.PREDICTION_CHANGE if is_squared and scores.unit == Unit.LOSS_CHANGE else Unit.RANKING
    return replace(scores, unit=unit, notes=[*scores.notes, "A positive score raises the prediction."])


def _difference(first: Scores, second: Scores, factor: float) -> Scores:
    errors = None if first.stderr is None or second.stderr is None else factor * np.hypot(first.stderr, second.stderr)
    warnings = list(dict.fromkeys(first.warnings + second.warnings))
    return replace(first, values=factor * (first.values - second.values), stderr=errors, warnings=warnings)


def expected(
    bench: Workbench, method: str | None, targets: Ids, seeds: int, options: Mapping[str, Any]
) -> pd.DataFrame:
    if not isinstance(seeds, Integral) or not 2 <= seeds <= 1000:
        raise OptionError(f"seeds must be a whole number from 2 to 1,000; got {seeds!r}.")
    estimator, refit = registry.choose(method, bench.model, len(bench.data.train), own=False), bench.model.get(REFIT)
    parsed, problem = estimator.parse(options), bench.problem(target_places(targets, bench.data.targets), True)
    bench.ranked.record(problem.places)

    def one(seed: int) -> Array:
        cache = bench.cache.within("reseeded", seed)

        def compute() -> dict[str, Any]:
            assert estimator.pairwise is not None
            expect("Retraining", refit.seconds())
            model = bench.model.reseeded(seed, cache)
            if (reason := estimator.why_not(model)) is not None:
                raise UnavailableError(
                    f"The method {estimator.name} is unavailable for a retrained model because {reason}."
                )
            return {
                "values": estimator.pairwise(replace(problem, model=model, seed=seed, cache=cache), parsed).values[0]
            }

        return cache.remember((estimator.name, parsed, problem.places), compute)["values"]

    each = refit.seconds() + estimator.seconds(problem, parsed)
    values = np.stack(
        list(in_stages(one, range(problem.seed + 1, problem.seed + 1 + seeds), "Retraining with other seeds", each))
    )
    order, count = np.argsort(-np.nan_to_num(values), axis=1, kind="stable"), values.shape[1]
    columns = {
        "score": values.mean(axis=0),
        "spread": values.std(axis=0, ddof=1),
        "top_ten": np.bincount(order[:, :10].ravel(), minlength=count) / seeds,
        "bottom_ten": np.bincount(order[:, -10:].ravel(), minlength=count) / seeds,
    }
    table = pd.DataFrame(columns, bench.data.train.ids)
    steady = np.allclose(values, values[0], 0, 1e-4 * np.nanmax(np.abs(values)))
    notes = ["The seed changes neither this model nor this method, so every retraining gives the same scores."] * steady
    warnings = bench.warnings + retraining.reproduction(problem)
    table.attrs.update(method=estimator.name, seeds=seeds, notes=notes, warnings=warnings)
    return table


def cooks_distance(bench: Workbench) -> pd.DataFrame:
    if bench.has_head:
        return cooks.distances(bench.linear_head)
    train, targets = bench.data.train, bench.choosing  # The other half stays unseen, to judge a fix.
    estimator = registry.find(cooks.stand_in(bench.model, len(train)))
    count = min(200, results.MAX_VALUES // len(train))
    places = targets[np.unique(np.linspace(0, len(targets) - 1, count).astype(np.intp))]
    return cooks.movement(
        bench.scores(estimator, estimator.options(), places), estimator, train, bench.predictions(train)
    )


def own_head(bench: Workbench) -> LinearHead:
    if not bench.has_head:
        reason = bench.model.why_not(LINEAR_HEAD)
        raise UnavailableError(f"There are no parameters to follow, because {reason}; use self_influence() instead.")
    return bench.linear_head
