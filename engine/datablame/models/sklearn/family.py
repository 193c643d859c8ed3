"""Putting a scikit-learn estimator's capabilities together."""

from functools import cache as once

from datablame.data.rows import Dataset
from datablame.models.capabilities import EMBEDDING, LEAVES, LINEAR_HEAD, REFIT, Gated, Model
from datablame.models.linear import head as linear
from datablame.models.linear.refit import LinearRefit
from datablame.models.linear_head import LinearHead
from datablame.models.pipeline.boosters import is_boosted
from datablame.models.pipeline.parts import Parts
from datablame.models.pipeline.prediction import Fitted, judge_for
from datablame.models.recipe import Recipe
from datablame.models.sklearn import fit_check
from datablame.models.sklearn.embedding import ScikitEmbedding
from datablame.models.sklearn.refit import ScikitRefit, label_users, why_no_refit
from datablame.models.torch import family as as_network
from datablame.models.trees import boosting
from datablame.store.cache import Cache


def adapt(
    parts: Parts, data: Dataset, seed: int, cache: Cache, fitted_here: bool, recipe: Recipe | None, device: object
) -> Model:
    """`fitted_here` says that datablame fitted the model on these very rows, so that needs no check."""
    judge, train = judge_for(parts), data.train
    fitted, spec, no_refit = Fitted(parts, judge), linear.find_spec(parts, train), why_no_refit(parts, train)

    @once
    def refit() -> ScikitRefit:
        return ScikitRefit(parts, judge, train, seed, cache)

    @once
    def head() -> LinearHead:
        assert not isinstance(spec, str)
        return linear.build(parts, spec, judge, refit(), data, cache)

    leaves = Gated(lambda: boosting.replay(parts, judge, train, cache))
    solvable = not isinstance(spec, str) and not label_users(parts.steps)

    def check() -> list[str]:
        # Only the rows that a model was fitted on give its leaves back.
        if fitted_here or not isinstance(leaves(), str):
            return []
        if no_refit is not None:
            return [f"It is unchecked whether the model was fitted on these rows, because {no_refit}."]
        if isinstance(spec, str) or not solvable:
            return fit_check.check_by_refit(fitted, refit(), data)
        return fit_check.check_linear(fitted, spec, head(), refit(), data)

    offers, size = as_network.offers(parts, spec, head, data, recipe, seed, cache, device)
    offers |= {
        REFIT: no_refit
        or (once(lambda: LinearRefit(head(), judge, refit().trainer.class_weights)) if solvable else refit),
        LEAVES: leaves,
        LINEAR_HEAD: spec if isinstance(spec, str) else head,
        EMBEDDING: once(lambda: ScikitEmbedding(parts, train)),
    }

    def reseeded(other: int, within: Cache) -> Model:
        return adapt(refit().fit(train, other).parts, data, other, within, True, recipe, device)

    return Model(
        type(parts.head).__name__, judge.loss_name, fitted, check, offers, size, reseeded, is_boosted(parts.head)
    )
