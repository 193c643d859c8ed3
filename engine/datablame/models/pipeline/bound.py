"""A scikit-learn model on a study's rows: what a family needs in order to add capabilities to it."""

from dataclasses import dataclass
from functools import cached_property

from datablame.data.rows import Dataset
from datablame.models.capabilities import Capability
from datablame.models.pipeline.parts import Parts
from datablame.models.pipeline.refit import PipelineRefitter, why_no_refit
from datablame.models.pipeline.scorers import FittedPipeline, HeadScorer, scorer_for
from datablame.models.recipe import Recipe
from datablame.store.cache import Cache


@dataclass(frozen=True, eq=False, kw_only=True)
class BoundPipeline:
    parts: Parts
    data: Dataset
    seed: int
    cache: Cache
    is_fitted_here: bool
    """Whether datablame fitted the model on these very rows, so that this needs no check."""
    recipe: Recipe | None
    device: object

    @cached_property
    def scorer(self) -> HeadScorer:
        return scorer_for(self.parts)

    @property
    def fitted(self) -> FittedPipeline:
        return FittedPipeline(self.parts, self.scorer)

    @cached_property
    def why_no_refit(self) -> str | None:
        return why_no_refit(self.parts, self.data.train)

    @cached_property
    def refit(self) -> PipelineRefitter:
        """Retraining by the estimator's own `fit`."""
        return PipelineRefitter(self.parts, self.scorer, self.data.train, seed=self.seed, cache=self.cache)


PIPELINE: Capability[BoundPipeline] = Capability("a scikit-learn estimator")
"""For families. Estimators and analyses do not ask for it."""
