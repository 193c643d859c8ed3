"""Which estimators apply to a study, what each would cost, and when one should be doubted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from datablame._service.memo import Memo
from datablame.analyses.checks import comparison
from datablame.analyses.influence import ranking
from datablame.analyses.influence.scoring import cached_scores, dominance_warnings
from datablame.context.study_context import StudyContext
from datablame.data.row_sources import spread_positions
from datablame.estimators import gradient_index, registry, trak
from datablame.estimators.declaration import Estimator
from datablame.estimators.shared import running
from datablame.estimators.shared.kernel_scores import SHARPEN, SHARPENING_REFITS
from datablame.models.capabilities import PROJECTOR, TRAINING
from datablame.remarks import Remark

_DOMINANCE_TARGETS = 12
"""Enough that the same rows do not top them all by chance."""
_DOMINANCE_SECONDS = 0.5
"""The page waits for this check, so it is skipped where it would be noticed."""
_TRIAL_SECONDS = 30.0
"""The budget that is offered in place of a run of over a minute."""


@dataclass(frozen=True, kw_only=True)
class EstimatorChoice:
    estimator: Estimator[Any]
    why_not: str | None
    seconds: float | None
    is_default: bool


@dataclass(frozen=True, kw_only=True)
class Offer:
    """Another way to rank the rows, with its cost."""

    method: str
    options: Mapping[str, Any] = field(default_factory=dict)
    seconds: float


class EstimatorAdvice:
    def __init__(self, context: StudyContext, memo: Memo) -> None:
        self._context = context
        self._memo = memo

    def choices(self, *, self_influence: bool) -> dict[str, EstimatorChoice]:
        """Every estimator by name: the default, then the others that apply, then the rest."""
        return self._memo.remember(("choices", self_influence), lambda: self._choices(self_influence))

    def quick_methods(self, measure: str = "loss") -> list[str]:
        def choose() -> list[str]:
            return comparison.quick_methods(self._context, comparison.metric_to_compare(self._context, measure))

        return self._memo.remember(("quick methods", measure), choose)

    def quickest_among(self, methods: Sequence[str], measure: str) -> tuple[list[str], float]:
        """Those that are quick to compare, or else the quickest one; and their cost together."""
        metric = comparison.metric_to_compare(self._context, measure)
        costs = {method: comparison.seconds(self._context, method, metric) for method in methods}
        quick = [method for method in methods if costs[method] <= max(comparison.QUICK_SECONDS, min(costs.values()))]
        return quick, sum(costs[method] for method in quick)

    def seconds(self, method: str, options: Mapping[str, Any], *, self_influence: bool) -> float:
        """The rough cost of self-influence, or of ranking the rows for one target."""
        return ranking.seconds(
            self._context, method, options, len(self._context.raw_rows.train) if self_influence else 1
        )

    def cheaper(self, method: str, options: Mapping[str, Any], *, self_influence: bool) -> list[Offer]:
        """Of the method with a budget or without refits, the default and the index: those that save half the time."""
        candidates: list[tuple[str, Mapping[str, Any]]] = []
        if hasattr(registry.find(method).options, "seconds"):
            candidates.append((method, {**options, "seconds": _TRIAL_SECONDS}))
        elif options.get("refits"):
            candidates.append((method, {**options, "refits": 0}))
        if method != (default := self._default(self_influence)):
            candidates.append((default, {}))
        elif method == trak.ESTIMATOR.name and self._context.model.has(PROJECTOR):
            candidates.append((gradient_index.ESTIMATOR.name, {}))
        offers = [self._offer(*candidate, self_influence=self_influence) for candidate in candidates]
        full_cost = self.seconds(method, options, self_influence=self_influence)
        return [offer for offer in offers if offer.seconds <= full_cost / 2]

    def sharper(
        self, method: str, options: Mapping[str, Any], notes: Sequence[Remark], *, self_influence: bool
    ) -> Offer | None:
        """The same ranking averaged over refits, if its `notes` or its kind show that it used none and would gain."""
        is_lone_network = method == trak.ESTIMATOR.name == self._default(self_influence) and self._context.model.has(
            TRAINING
        )
        would_gain = is_lone_network or any(note.remedy == SHARPEN for note in notes)
        if not would_gain or options.get("refits"):
            return None
        return self._offer(method, {**options, "refits": SHARPENING_REFITS}, self_influence=self_influence)

    @staticmethod
    def without_offers(notes: Sequence[Remark]) -> list[Remark]:
        """The notes, less the one that `sharper` stands for."""
        return [note for note in notes if note.remedy != SHARPEN]

    def dominance_warnings(self, method: str, options: Mapping[str, Any]) -> list[Remark]:
        """One target cannot show that the same rows top them all, so a dozen are tried where that is quick."""
        return self._memo.remember(("dominance", method, *options.items()), lambda: self._dominance(method, options))

    def _default(self, self_influence: bool) -> str:
        return registry.default(self._context.model, len(self._context.raw_rows.train), self_influence=self_influence)

    def _offer(self, method: str, options: Mapping[str, Any], *, self_influence: bool) -> Offer:
        seconds = self.seconds(method, options, self_influence=self_influence)
        return Offer(method=method, options=options, seconds=seconds)

    def _choices(self, self_influence: bool) -> dict[str, EstimatorChoice]:
        choices, default = [], self._default(self_influence)
        for name, estimator in registry.ESTIMATORS.items():
            why_not = registry.why_not(estimator, self._context.model, self_influence=self_influence)
            seconds = None if why_not else self.seconds(name, {}, self_influence=self_influence)
            choices.append(
                EstimatorChoice(estimator=estimator, why_not=why_not, seconds=seconds, is_default=name == default)
            )
        choices.sort(key=lambda choice: (not choice.is_default, choice.why_not is not None))
        return {choice.estimator.name: choice for choice in choices}

    def _dominance(self, method: str, options: Mapping[str, Any]) -> list[Remark]:
        estimator = registry.find(method)
        if estimator.family != "static gradient" or options.get("solver") or options.get("refits"):
            return []
        positions = spread_positions(len(self._context.raw_rows.targets), _DOMINANCE_TARGETS)
        parsed = estimator.parse(options)
        if running.seconds(estimator, self._context.problem(positions), parsed) >= _DOMINANCE_SECONDS:
            return []
        scores = cached_scores(self._context, estimator, parsed, positions)
        return dominance_warnings(estimator, parsed, scores.values, self._context.problem(positions))
