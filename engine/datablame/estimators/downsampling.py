"""Downsampling: train on many random subsets, and compare the models that saw the row with those that did not.

    score = mean ℓ* of models without the row − mean ℓ* of models with it

A row's score for itself is its memorization score. Subsets of half the rows give Banzhaf values, centred.

Unit: loss change on removal from a smaller training set, centred: the scores add up to zero. Most scores are noise
until there are many models, so read them with their standard errors.
Feldman and Zhang, "What Neural Networks Memorize and Why", 2020; Wang and Jia, "Data Banzhaf", 2023.
"""

from dataclasses import dataclass

import numpy as np

from datablame.estimators.declaration import Estimator, Problem, Scores, option
from datablame.estimators.shared import retraining
from datablame.estimators.shared.model_bank import budget_option
from datablame.models.capabilities import REFIT
from datablame.numerics import sampling
from datablame.numerics.arrays import Array
from datablame.results import Unit


@dataclass(frozen=True)
class Options:
    models: int | None = option(
        None, "How many subsets to train on. 200, or up to 2,000 for a small linear model.", int, least=2, most=1e6
    )
    fraction: float = option(0.7, "The share of the rows in each. 0.5 gives Banzhaf values.", least=0.01, most=0.999)
    seconds: float | None = budget_option()


def pairwise(problem: Problem, options: Options) -> Scores:
    refits = retraining.subsets(problem, options.fraction, _model_count(problem, options), budget=options.seconds)
    return contrast(refits.on_targets(problem), refits, diagonal=False)


def self_influence(problem: Problem, options: Options) -> Scores:
    refits = retraining.subsets(problem, options.fraction, _model_count(problem, options), budget=options.seconds)
    return contrast(refits.losses[:, : len(problem.train)].T.astype(float), refits, diagonal=True)


def contrast(losses: Array, refits: retraining.SubsetModels, diagonal: bool) -> Scores:
    """The mean of `losses` (targets, fits) without each row, minus that with it. With `diagonal`, target i is row i."""
    losses = losses - losses.mean(axis=1, keepdims=True)
    mean_without, variance_without = sampling.masked_mean(losses, ~refits.kept, diagonal)
    mean_with, variance_with = sampling.masked_mean(losses, refits.kept, diagonal)
    scores = Scores(mean_without - mean_with, refits.warnings, stderr=np.sqrt(variance_without + variance_with))
    if unscored := (refits.kept.all(axis=0) | ~refits.kept.any(axis=0)).sum():
        advice = "so they have no score; ask for more models"
        scores = scores.warned(f"{unscored:,} rows were in every subset or in none, {advice}.")
    return scores.noted(f"From {len(refits.kept):,} models.")


def _model_count(problem: Problem, options: Options) -> int:
    return options.models or retraining.usual_count(problem, least=200, most=2000, up_to_rows=2000)


ESTIMATOR = Estimator(
    name="downsampling",
    title="Downsampling",
    family="retraining",
    unit=Unit.CENTRED_LOSS_CHANGE,
    idea="Trains many models on random subsets, and compares those that saw the row with those that did not.",
    formula=r"\mathbb{E}_{S \not\ni i}\,\ell^*(\theta_S) - \mathbb{E}_{S \ni i}\,\ell^*(\theta_S)",
    assumes=(
        "That a row does for a smaller training set what it does for the whole, and enough models to beat the noise."
    ),
    cost="Hundreds to thousands of fits, shared by all targets.",
    citation="Feldman and Zhang 2020",
    needs=(REFIT,),
    options=Options,
    seconds=lambda problem, options: retraining.seconds(
        problem, _model_count(problem, options) * options.fraction, options.seconds
    ),
    pairwise=pairwise,
    self_influence=self_influence,
    anytime=True,
)
