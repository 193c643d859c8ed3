"""Which estimator should be believed here?"""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from datablame.analyses.checks import datamodeling_score
from datablame.analyses.influence.scoring import cached_scores
from datablame.context.row_ids import Ids, target_positions
from datablame.context.study_context import StudyContext
from datablame.errors import ModelError, OptionError, TooLargeError
from datablame.estimators import registry
from datablame.estimators.declaration import Scores
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array
from datablame.results import MAX_VALUES

if TYPE_CHECKING:
    from datablame.plots.style import Figure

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

    def plot(self) -> "Figure":
        """Each method's accuracy as a Plotly figure, or without retraining their agreement."""
        from datablame.plots import checks

        titles = {name: registry.find(name).title for name in self.table.index}
        if "verdict" in self.table:
            return checks.method_accuracy(self.table.rename(index=titles))
        return checks.method_agreement(self.agreement.rename(index=titles, columns=titles), ".2f")

    def __repr__(self) -> str:
        return f"{self.reason}\n{self.table}"


def quick_methods(context: StudyContext) -> list[str]:
    """The default and the quickest others, with one of each family before a second of any."""
    problem = context.problem(_some_targets(context))
    default = registry.default(context.model, len(problem.train))
    costs = {
        name: estimator.seconds(problem, estimator.options())
        for name, estimator in registry.ESTIMATORS.items()
        if name != default and registry.why_not(estimator, context.model, self_influence=False) is None
    }
    quickest = sorted(costs, key=costs.__getitem__)
    best_of_family = {registry.find(name).family: name for name in reversed(quickest)}.values()
    chosen = [name for name in dict.fromkeys([*best_of_family, *quickest]) if costs[name] < QUICK_SECONDS]
    return [default, *(chosen or quickest[:1])][:_MOST_METHODS]


def _some_targets(context: StudyContext) -> Array:
    count = max(1, min(_TARGETS, MAX_VALUES // 10 // len(context.model_inputs.train)))
    return np.sort(np.random.default_rng(context.definition.seed).permutation(context.selection_targets)[:count])


def compare(
    context: StudyContext, methods: Iterable[str] | None = None, *, targets: Ids = None, k: int, verify: bool
) -> Comparison:
    data = context.model_inputs
    if methods is None:
        methods = quick_methods(context)
    names = [methods] if isinstance(methods, str) else list(dict.fromkeys(methods))
    positions = _some_targets(context) if targets is None else target_positions(targets, data.targets)
    if not names or not isinstance(k, Integral) or k < 1:
        raise OptionError("Give at least one method, and a k from 1 up.")
    if len(names) * len(positions) * len(data.train) > 2 * MAX_VALUES:
        raise TooLargeError("That is too many scores to compare; give fewer targets or methods.")
    context.ranked_targets.record(positions)

    scores, failures = _scores_by_method(context, names, positions)
    values = {name: np.nan_to_num(found.values) for name, found in scores.items()}
    rows: dict[str, dict[str, Any]] = {name: {"seconds": found.seconds} for name, found in scores.items()}
    warnings = context.warnings + failures
    if verify and context.model.has(REFIT):
        problem, stream = context.problem(positions), datamodeling_score.stream_for(names)
        for name in scores:
            checked = datamodeling_score.of_targets(problem, values[name], stream=stream, with_removal=False)
            rows[name].update(
                correlation=checked.correlation, low=checked.low, high=checked.high, verdict=checked.verdict
            )
            warnings += checked.warnings

    table = pd.DataFrame.from_dict(rows, "index").rename_axis("method")
    if "correlation" in table:
        table = table.sort_values("correlation", ascending=False, kind="stable")
    ranks = {name: rankdata(values[name], axis=1) for name in table.index}
    recommended, reason = _recommendation(table)
    return Comparison(
        table=table,
        agreement=_agreement(ranks),
        overlap=_overlap(ranks, int(k)),
        recommended=recommended,
        reason=reason,
        warnings=list(dict.fromkeys(warnings)),
    )


def _scores_by_method(context: StudyContext, names: list[str], positions: Array) -> tuple[dict[str, Scores], list[str]]:
    """The scores of the methods that ran, and a warning for each that did not."""
    rows = len(context.model_inputs.train)
    estimators = [registry.choose(name, context.model, rows, self_influence=False) for name in names]
    scores, failures = {}, []
    for estimator in estimators:
        try:
            scores[estimator.name] = cached_scores(context, estimator, estimator.options(), positions)
        except (ModelError, TooLargeError) as error:
            if len(names) == 1:
                raise
            failures.append(f"{estimator.title} is left out. {error}")
    return scores, failures


def _agreement(ranks: dict[str, Array]) -> pd.DataFrame:
    standardised = [((one - one.mean()) / (one.std(axis=1, keepdims=True) + 1e-12)).ravel() for one in ranks.values()]
    correlations = [[first @ second / len(first) for second in standardised] for first in standardised]
    return pd.DataFrame(correlations, list(ranks), list(ranks))


def _overlap(ranks: dict[str, Array], k: int) -> pd.DataFrame:
    at_either_end = []
    for tied_ranks in ranks.values():
        rank = tied_ranks.argsort(axis=1, kind="stable").argsort(axis=1)
        at_either_end.append(np.r_[(rank < k).ravel(), (rank >= rank.shape[1] - k).ravel()])
    shares = [[second[first].mean() for second in at_either_end] for first in at_either_end]
    return pd.DataFrame(shares, list(ranks), list(ranks))


def _recommendation(table: pd.DataFrame) -> tuple[str | None, str]:
    if "verdict" not in table:
        return None, "Without retraining, nothing shows which of these to believe."
    sound = table[table["verdict"].isin(["holds", "weak"])]
    if sound.empty and (verdict := table["verdict"].iloc[0]) in datamodeling_score.UNDECIDED:
        return None, f"There are {verdict} which of these to believe."
    if sound.empty:
        return None, "None of these predicts retraining better than random scores do, so believe none of them here."
    near = sound[sound["correlation"] >= sound["correlation"].iloc[0] - 0.02]
    # A faster one has to save time that someone would notice.
    name = str(near.index[near["seconds"] <= 2 * near["seconds"].min() + 0.5][0])
    how = "best" if name == sound.index[0] else "about as well as the best, and sooner"
    weak = " Even so, it is a weak guide for this model." if sound["verdict"][name] == "weak" else ""
    return (
        name,
        f"Use {registry.find(name).title}: it predicts real retraining {how}, with a rank correlation of "
        f"{sound['correlation'][name]:.2f}.{weak}",
    )
