"""Putting a scikit-learn estimator's capabilities together."""

from functools import cache as once

from datablame.data.rows import Dataset
from datablame.models.capabilities import EMBEDDING, LINEAR_HEAD, REFIT, Model
from datablame.models.linear_head import LinearHead
from datablame.models.recipe import Recipe
from datablame.models.scikit import as_network, fit_check, linear
from datablame.models.scikit.embedding import ScikitEmbedding
from datablame.models.scikit.judging import Fitted, judge_for
from datablame.models.scikit.parts import Parts
from datablame.models.scikit.refitting import ScikitRefit, label_users, why_no_refit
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

    def check() -> list[str]:
        if fitted_here:
            return []
        if no_refit is not None:
            return [f"It is unchecked whether the model was fitted on these rows, because {no_refit}."]
        if isinstance(spec, str) or label_users(parts.steps):
            return fit_check.check_by_refit(fitted, refit(), data)
        return fit_check.check_linear(fitted, spec, head(), refit(), data)

    offers, size = as_network.offers(parts, spec, head, data, recipe, seed, cache, device)
    offers |= {
        REFIT: no_refit or refit,
        LINEAR_HEAD: spec if isinstance(spec, str) else head,
        EMBEDDING: once(lambda: ScikitEmbedding(parts, train)),
    }
    return Model(type(parts.head).__name__, judge.loss_name, fitted, check, offers, size)
