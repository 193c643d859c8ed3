"""Which estimator should be believed here?"""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from datablame.analyses.checks import datamodeling_score
from datablame.analyses.influence import ranking
from datablame.analyses.influence.measures import Ranker, retrains
from datablame.analyses.influence.smooth_forms import can_differentiate
from datablame.context import measures
from datablame.context.measures import Measure
from datablame.context.row_ids import Ids, target_positions
from datablame.context.study_context import StudyContext
from datablame.errors import ModelError, OptionError, TooLargeError, UnavailableError
from datablame.estimators import registry
from datablame.estimators.declaration import Scores
from datablame.estimators.shared.measured_refits import measured_by
from datablame.metrics.slices import Sliced
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array
from datablame.remarks import Remark
from datablame.results import MAX_VALUES

if TYPE_CHECKING:
    from datablame.plots.style import Figure

QUICK_SECONDS = 10
"""By default, the methods that should take less than this are compared."""
_MOST_METHODS = 6
"""More would crowd the chart of agreement."""
_TARGETS = 20
"""Each method's cost grows with the targets, while its mean correlation soon settles."""
_LEAST_MODELS_FOR_A_METRIC = 100
"""A metric is one figure for each refit, where the loss is one for each target, so chance weighs more."""


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """Several estimators on the same targets, from `Study.compare`.

    Attributes:
        table: A DataFrame by estimator, the best first, with the `seconds` that it took. If it was checked by
            retraining, it also has the `correlation`, `low`, `high` and `verdict` of a `Verification`.
        agreement: A square DataFrame of the mean rank correlation between each two estimators' scores.
        overlap: A square DataFrame of the share of their k most helpful and k most harmful rows that each two have in
            common.
        recommended: The name of the estimator to use, or None if retraining supports none.
        reason: Why, in a sentence.
        warnings: Reasons to doubt the result, as sentences.
    """

    table: pd.DataFrame
    agreement: pd.DataFrame
    overlap: pd.DataFrame
    recommended: str | None
    reason: str
    warnings: list[Remark]

    def plot(self) -> "Figure":
        """Draw each estimator's accuracy or, without retraining, their agreement.

        Returns:
            A Plotly figure.
        """
        from datablame.plots import checks

        titles = {name: registry.find(name).title for name in self.table.index}
        if "verdict" in self.table:
            return checks.method_accuracy(self.table.rename(index=titles))
        return checks.method_agreement(self.agreement.rename(index=titles, columns=titles), ".2f")

    def __repr__(self) -> str:
        return f"{self.reason}\n{self.table}"


def metric_to_compare(context: StudyContext, measure: Measure, targets: Ids = None) -> Sliced | None:
    """None for the loss. By default it is of the selection targets, so that the others can still judge a change."""
    if measure is None:
        measure = context.definition.metric if targets is None else "loss"
    if measure == "loss":
        return None
    if targets is None:
        targets = context.raw_rows.targets.ids[context.selection_targets]
    return measures.sliced_metric(context, measure, targets=targets)


def seconds(context: StudyContext, method: str, metric: Sliced | None) -> float:
    """The rough cost of one method's scores."""
    return ranking.seconds(context, method, {}, metric or len(_some_targets(context)))


def quick_methods(context: StudyContext, metric: Sliced | None = None) -> list[str]:
    """The default and the quickest others, with one of each family before a second of any."""
    usable = [
        estimator
        for estimator in registry.ESTIMATORS.values()
        if registry.why_not(estimator, context.model, self_influence=False) is None
    ]
    if metric is None:
        default = registry.default(context.model, len(context.raw_rows.train))
    else:
        default = ranking.default_for_metric(context, metric)
        if not can_differentiate(context, metric):
            usable = [estimator for estimator in usable if retrains(context, estimator, estimator.options())]
    costs = {one.name: seconds(context, one.name, metric) for one in usable if one.name != default}
    quickest = sorted(costs, key=costs.__getitem__)
    best_of_family = {registry.find(name).family: name for name in reversed(quickest)}.values()
    chosen = [name for name in dict.fromkeys([*best_of_family, *quickest]) if costs[name] < QUICK_SECONDS]
    return [default, *(chosen or quickest[:1])][:_MOST_METHODS]


def _some_targets(context: StudyContext) -> Array:
    count = max(1, min(_TARGETS, MAX_VALUES // 10 // len(context.model_inputs.train)))
    return np.sort(np.random.default_rng(context.definition.seed).permutation(context.selection_targets)[:count])


def compare(
    context: StudyContext,
    methods: Iterable[str] | None = None,
    *,
    targets: Ids = None,
    measure: Measure = None,
    k: int,
    verify: bool,
) -> Comparison:
    """On each target's loss, or on one metric of the targets together."""
    data, metric = context.model_inputs, metric_to_compare(context, measure, targets)
    if methods is None:
        methods = quick_methods(context, metric)
    names = [methods] if isinstance(methods, str) else list(dict.fromkeys(methods))
    if metric is not None:
        positions = metric.positions
    else:
        positions = _some_targets(context) if targets is None else target_positions(targets, data.targets)
    if not names or not isinstance(k, Integral) or k < 1:
        raise OptionError("Give at least one method, and a k from 1 up.")
    if metric is None and len(names) * len(positions) * len(data.train) > 2 * MAX_VALUES:
        raise TooLargeError("That is too many scores to compare; give fewer targets or methods.")

    scores, failures = _scores_by_method(context, names, positions=positions, metric=metric)
    values = {name: np.nan_to_num(found.values) for name, found in scores.items()}
    rows: dict[str, dict[str, Any]] = {name: {"seconds": found.seconds} for name, found in scores.items()}
    warnings = context.warnings + failures
    if verify and context.model.has(REFIT):
        problem, stream = context.problem(positions), datamodeling_score.stream_for(names)
        models = datamodeling_score.usual_models(problem)
        if metric is not None:
            problem, models = measured_by(problem, metric), max(models, _LEAST_MODELS_FOR_A_METRIC)
        for name in scores:
            checked = datamodeling_score.of_targets(
                problem, values[name], models=models, stream=stream, with_removal=False
            )
            rows[name].update(
                correlation=checked.correlation, low=checked.low, high=checked.high, verdict=checked.verdict
            )
            warnings += checked.warnings

    table = pd.DataFrame.from_dict(rows, "index").rename_axis("method")
    if "correlation" in table:
        table = table.sort_values("correlation", ascending=False, kind="stable")
    ranks = {name: rankdata(values[name], axis=1) for name in table.index}
    recommended, reason = _recommendation(
        table, "real retraining" if metric is None else f"the {metric.title} after retraining"
    )
    return Comparison(
        table=table,
        agreement=_agreement(ranks),
        overlap=_overlap(ranks, int(k)),
        recommended=recommended,
        reason=reason,
        warnings=list(dict.fromkeys(warnings)),
    )


def _scores_by_method(
    context: StudyContext, names: list[str], *, positions: Array, metric: Sliced | None
) -> tuple[dict[str, Scores], list[Remark]]:
    """The scores of the methods that ran, and a warning for each that did not."""
    rows = len(context.model_inputs.train)
    estimators = [registry.choose(name, context.model, rows, self_influence=False) for name in names]
    scores = {}
    failures: list[Remark] = []
    for estimator in estimators:
        ranker = Ranker(context, estimator, estimator.options())
        try:
            scores[estimator.name] = (
                ranker.of_loss(positions, joint=False) if metric is None else ranker.of_metric(metric)
            )
        except (ModelError, TooLargeError, UnavailableError) as error:
            if len(failures) == len(names) - 1:
                raise
            failures.append(Remark.warning("method", f"{estimator.title} is left out. ", *error.parts))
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


def _recommendation(table: pd.DataFrame, outcome: str) -> tuple[str | None, str]:
    """`outcome` names what the methods were to predict."""
    if "verdict" not in table:
        return None, "Without retraining, nothing shows which of these to believe."
    sound = table[table["verdict"].isin(["holds", "weak"])]
    if sound.empty and (verdict := table["verdict"].iloc[0]) in datamodeling_score.UNDECIDED:
        return None, f"There are {verdict} which of these to believe."
    if sound.empty:
        return None, f"None of these predicts {outcome} better than random scores do, so believe none of them here."
    near = sound[sound["correlation"] >= sound["correlation"].iloc[0] - 0.02]
    # A faster one has to save time that someone would notice.
    name = str(near.index[near["seconds"] <= 2 * near["seconds"].min() + 0.5][0])
    how = "best" if name == sound.index[0] else "about as well as the best, and sooner"
    weak = " Even so, it is a weak guide for this model." if sound["verdict"][name] == "weak" else ""
    return (
        name,
        f"Use {registry.find(name).title}: it predicts {outcome} {how}, with a rank correlation of "
        f"{sound['correlation'][name]:.2f}.{weak}",
    )
