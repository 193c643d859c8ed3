"""Which estimators apply to a study, what each would cost, and when one should be doubted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from datablame._service.memo import Memo
from datablame.analyses.checks import comparison
from datablame.analyses.influence import dominant_rows
from datablame.analyses.influence.scoring import cached_scores
from datablame.context.study_context import StudyContext
from datablame.estimators import registry
from datablame.estimators.declaration import Estimator

_DOMINANCE_TARGETS = 12
_DOMINANCE_SECONDS = 0.5


@dataclass(frozen=True, kw_only=True)
class EstimatorChoice:
    estimator: Estimator[Any]
    why_not: str | None
    seconds: float | None
    is_default: bool


class EstimatorAdvice:
    def __init__(self, context: StudyContext, memo: Memo) -> None:
        self._context = context
        self._memo = memo

    def choices(self, *, self_influence: bool) -> dict[str, EstimatorChoice]:
        """Every estimator by name: the default, then the others that apply, then the rest."""
        return self._memo.remember(("choices", self_influence), lambda: self._choices(self_influence))

    def quick_methods(self) -> list[str]:
        return self._memo.remember("quick methods", lambda: comparison.quick_methods(self._context))

    def dominance_warnings(self, method: str, options: Mapping[str, Any]) -> list[str]:
        """One target cannot show that the same rows top them all, so a dozen are tried where that is quick."""
        return self._memo.remember(("dominance", method, *options.items()), lambda: self._dominance(method, options))

    def _choices(self, self_influence: bool) -> dict[str, EstimatorChoice]:
        model = self._context.model
        row_count = len(self._context.raw_rows.train)
        # Self-influence is asked of every training row, and the costs go by the number of targets.
        problem = self._context.problem(np.zeros(row_count if self_influence else 1, np.intp))
        default = registry.default(model, row_count)
        choices = []
        for name, estimator in registry.ESTIMATORS.items():
            why_not = registry.why_not(estimator, model, self_influence=self_influence)
            seconds = None if why_not else estimator.seconds(problem, estimator.options())
            choices.append(
                EstimatorChoice(estimator=estimator, why_not=why_not, seconds=seconds, is_default=name == default)
            )
        choices.sort(key=lambda choice: (not choice.is_default, choice.why_not is not None))
        return {choice.estimator.name: choice for choice in choices}

    def _dominance(self, method: str, options: Mapping[str, Any]) -> list[str]:
        estimator = registry.find(method)
        if estimator.family != "static gradient" or options.get("solver"):
            return []
        last = len(self._context.raw_rows.targets) - 1
        positions = np.unique(np.linspace(0, last, _DOMINANCE_TARGETS).astype(np.intp))
        parsed = estimator.parse(options)
        if estimator.seconds(self._context.problem(positions), parsed) >= _DOMINANCE_SECONDS:
            return []
        warnings = cached_scores(self._context, estimator, parsed, positions).warnings
        return [warning for warning in warnings if warning.startswith(dominant_rows.OPENING)]
