"""Data-OOB: how well the row is predicted by models that never saw it.

    value = mean, over bootstrap models without the row, of its 0/1 correctness or of minus its squared error

Unit: a per-row value with no target. Unlike the other self-influence scores, low is suspicious. It measures how
predictable a row is and not what it does, so rare and correct rows score low too.
Kwon and Zou, "Data-OOB: Out-of-bag Estimate as a Simple and Efficient Data Value", 2023.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from datablame.estimators.declaration import Estimator, Problem, Scores, option
from datablame.estimators.shared import retraining
from datablame.estimators.shared.model_bank import budget_option
from datablame.estimators.shared.retraining import BLOCK
from datablame.models.capabilities import REFIT, SubsetLosses
from datablame.numerics import sampling
from datablame.results import Unit


@dataclass(frozen=True)
class Options:
    models: int = option(100, "How many bootstrap samples to train on.", least=2, most=1e6)
    seconds: float | None = budget_option()


def self_influence(problem: Problem, options: Options) -> Scores:
    seed = problem.seed
    units = retraining.sampling_units(problem)
    unit_count = int(units.max()) + 1

    def work(losses_of: SubsetLosses, number: int) -> dict[str, Any]:
        random = np.random.default_rng([seed, number])
        draws = random.integers(unit_count, size=(BLOCK, unit_count))
        bags = np.stack([np.bincount(drawn, minlength=unit_count)[units] for drawn in draws])
        return {"kept": bags > 0, "losses": losses_of(bags, retraining.draw_seeds(random))}

    bank = retraining.bank(problem, "bags", work, stage="Retraining on bootstrap samples", mistakes=True)
    blocks = bank.blocks(retraining.block_count(options.models), options.seconds)
    refits = retraining.collect(problem, blocks, options.models)
    errors, variance = sampling.masked_mean(refits.losses[:, : len(problem.train)].T, ~refits.kept, diagonal=True)
    scores = Scores(problem.data.target_type.perfect_score - errors, refits.warnings, stderr=np.sqrt(variance))
    if unscored := np.isnan(errors).sum():
        scores = scores.warned(f"{unscored:,} rows were in every sample, so they have no value; ask for more models.")
    return scores.noted(f"From {len(refits.kept):,} models. Low values are the suspicious ones.")


ESTIMATOR = Estimator(
    name="data-oob",
    title="Data-OOB",
    family="retraining",
    unit=Unit.ROW_VALUE,
    idea="Asks how often models that never saw the row get it right. Low is suspicious.",
    formula=r"\mathbb{E}_{B \not\ni i}\;\mathrm{score}(y_i, f_B(x_i))",
    assumes="That a row which is hard to predict is a bad one. Rare and correct rows score low too.",
    cost="About a hundred fits.",
    citation="Kwon and Zou 2023",
    needs=(REFIT,),
    options=Options,
    seconds=lambda problem, options: retraining.seconds(problem, options.models, options.seconds),
    pairwise=None,
    self_influence=self_influence,
    anytime=True,
)
