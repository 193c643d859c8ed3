"""Can these scores be believed, and which estimator should be?"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from datablame.analyses.checks import verification
from datablame.analyses.checks.verification import Verification
from datablame.analyses.influence.scoring import cached_scores
from datablame.context.row_ids import Ids, target_positions
from datablame.context.study_context import StudyContext
from datablame.errors import ModelError, OptionError, TooLargeError
from datablame.estimators import registry
from datablame.estimators.declaration import Problem
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array
from datablame.results import MAX_VALUES, Influence, SelfInfluence, Unit

QUICK_SECONDS = 10
"""By default, the methods that should take less than this are compared."""
_MOST_METHODS = 6
_TARGETS = 20


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    table: pd.DataFrame
    """By method, the best first: `seconds`, and against retraining `correlation`, `low`, `high` and `verdict`."""
    agreement: pd.DataFrame
    """The mean rank correlation between each two methods' scores."""
    overlap: pd.DataFrame
    """The share of the k most helpful and k most harmful rows that each two methods have in common."""
    recommended: str | None
    reason: str
    warnings: list[str]

    def __repr__(self) -> str:
        return f"{self.reason}\n{self.table}"


def verified(context: StudyContext, scores: Any, targets: Ids, models: int | None) -> Verification:
    data = context.model_inputs
    if models is not None and (not isinstance(models, Integral) or models < 10):
        raise OptionError(f"models must be a whole number from 10 up; got {models!r}.")
    if isinstance(scores, Influence | SelfInfluence) and (
        targets is not None or not scores.train_ids.equals(data.train.ids)
    ):
        raise OptionError("A result is checked on its own rows and targets; use its study, and leave targets out.")
    # Downsampling must not be judged by the very models that it was computed from.
    stream = int(getattr(scores, "method", None) == "downsampling")
    if isinstance(scores, SelfInfluence):
        problem, sign = context.problem(np.arange(len(data.targets))), -1 if scores.unit == Unit.ROW_VALUE else 1
        found = verification.of_self_influence(
            problem, sign * scores.values, models or verification.usual_models(problem), stream
        )
    else:
        problem, values = _read(context, scores, targets)
        context.ranked_targets.record(problem.positions)
        found = verification.of_targets(problem, values, models or verification.usual_models(problem), stream)
    return replace(found, warnings=context.warnings + found.warnings)


def _read(context: StudyContext, scores: Any, targets: Ids) -> tuple[Problem, Array]:
    if isinstance(scores, Influence):
        if scores.measure != "loss":
            raise OptionError(
                f"Retraining checks scores for the loss, and these are for the {scores.measure}; ask for those."
            )
        is_held = scores.joint or len(scores.target_ids) * len(scores.train_ids) <= MAX_VALUES
        scores, targets = scores.values if is_held else scores.ranking(), scores.target_ids
    positions, ids = target_positions(targets, context.model_inputs.targets), context.model_inputs.train.ids
    try:
        values = np.atleast_2d(np.asarray(scores.loc[ids] if isinstance(scores, pd.Series) else scores, float))
    except (TypeError, ValueError, KeyError):
        values = np.empty((0, 0))
    if values.shape not in ((1, len(ids)), (len(positions), len(ids))):
        raise OptionError(
            f"Give a result of influence(), or scores of shape ({len(positions):,}, {len(ids):,}) or ({len(ids):,},)."
        )
    return context.problem(positions, len(values) == 1), values


def quick_methods(context: StudyContext) -> list[str]:
    problem, default = (
        context.problem(_some_targets(context)),
        registry.default(context.model, len(context.model_inputs.train), False),
    )
    usable = [one for one in registry.ESTIMATORS.values() if registry.why_not(one, context.model, False) is None]
    costs = {one.name: one.seconds(problem, one.options()) for one in usable if one.name != default}
    quickest = sorted(costs, key=costs.__getitem__)
    # One of each family comes before a second of any.
    first = {registry.find(name).family: name for name in reversed(quickest)}.values()
    chosen = [name for name in dict.fromkeys([*first, *quickest]) if costs[name] < QUICK_SECONDS] or quickest[:1]
    return [default, *chosen][:_MOST_METHODS]


def _some_targets(context: StudyContext) -> Array:
    count = max(1, min(_TARGETS, MAX_VALUES // 10 // len(context.model_inputs.train)))
    return np.sort(np.random.default_rng(context.definition.seed).permutation(context.selection_targets)[:count])


def compared(context: StudyContext, methods: Iterable[str] | None, targets: Ids, k: int, check: bool) -> Comparison:
    names = (
        quick_methods(context)
        if methods is None
        else list(dict.fromkeys([methods] if isinstance(methods, str) else methods))
    )
    positions = _some_targets(context) if targets is None else target_positions(targets, context.model_inputs.targets)
    if not names or not isinstance(k, Integral) or k < 1:
        raise OptionError("Give at least one method, and a k from 1 up.")
    if len(names) * len(positions) * len(context.model_inputs.train) > 2 * MAX_VALUES:
        raise TooLargeError("That is too many scores to compare; give fewer targets or methods.")
    problem, warnings, values, rows = context.problem(positions), list(context.warnings), {}, {}
    context.ranked_targets.record(positions)
    for estimator in [
        registry.choose(name, context.model, len(context.model_inputs.train), own=False) for name in names
    ]:
        try:
            scores = cached_scores(context, estimator, estimator.options(), positions)
        except (ModelError, TooLargeError) as error:
            if len(names) == 1:
                raise
            warnings.append(f"{estimator.title} is left out. {error}")
            continue
        values[estimator.name], rows[estimator.name] = (
            np.nan_to_num(scores.values),
            dict[str, Any](seconds=scores.seconds),
        )
    for name in values if check and context.model.has(REFIT) else ():
        found = verification.of_targets(
            problem, values[name], verification.usual_models(problem), int("downsampling" in names), curves=False
        )
        rows[name] |= {part: getattr(found, part) for part in ("correlation", "low", "high", "verdict")}
        warnings += found.warnings
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("method")
    table = table.sort_values("correlation", ascending=False, kind="stable") if "correlation" in table else table
    ranks = {name: rankdata(values[name], axis=1) for name in table.index}
    return Comparison(table, *_likeness(ranks, int(k)), *_recommendation(table), list(dict.fromkeys(warnings)))


def _likeness(ranks: dict[str, Array], k: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    standard, ends = [], []
    for one in ranks.values():
        standard.append(((one - one.mean()) / (one.std(axis=1, keepdims=True) + 1e-12)).ravel())
        position = one.argsort(axis=1, kind="stable").argsort(axis=1)
        ends.append(np.r_[(position < k).ravel(), (position >= one.shape[1] - k).ravel()])
    agreement = [[first @ second / len(first) for second in standard] for first in standard]
    overlap = [[second[first].mean() for second in ends] for first in ends]
    return pd.DataFrame(agreement, list(ranks), list(ranks)), pd.DataFrame(overlap, list(ranks), list(ranks))


def _recommendation(table: pd.DataFrame) -> tuple[str | None, str]:
    if "verdict" not in table:
        return None, "Without retraining, nothing shows which of these to believe."
    sound = table[table["verdict"].isin(["holds", "weak"])]
    if sound.empty and (verdict := table["verdict"].iloc[0]) in verification.UNDECIDED:
        return None, f"There are {verdict} which of these to believe."
    if sound.empty:
        return None, "None of these predicts retraining better than random scores do, so believe none of them here."
    near = sound[sound["correlation"] >= sound["correlation"].iloc[0] - 0.02]
    # A faster one has to save time that someone would notice.
    name = str(near.index[near["seconds"] <= 2 * near["seconds"].min() + 0.5][0])
    how = "best" if name == sound.index[0] else "about as well as the best, and sooner"
    weak = " Even so, it is a weak guide for this model." * (sound["verdict"][name] == "weak")
    return (
        name,
        f"Use {registry.find(name).title}: it predicts real retraining {how}, with a rank correlation of "
        f"{sound['correlation'][name]:.2f}.{weak}",
    )
