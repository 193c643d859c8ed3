"""G-Shapley: TMC-Shapley with one step of SGD on the new row in place of each refit.

    score = mean over orderings of ℓ*(θ before the row's step) − ℓ*(θ after it)

Each ordering starts from fresh weights. The rate is chosen by the training loss after one pass, never by the targets.
Unless a rate is given, a pass over numbers starts at the labels' mean, and a linear model's steps are whitened.

Unit: share of the total loss drop over one pass. That depends on the order, so it is not the Shapley value of the
real model. Ghorbani and Zou, "Data Shapley", 2019.
"""

import math
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from datablame.estimators.declaration import Estimator, Problem, Scores, option
from datablame.estimators.shared import orderings
from datablame.estimators.shared.model_bank import Bank, budget_option
from datablame.models.capabilities import GRADIENTS, LINEAR_HEAD, REFIT, TRAINING
from datablame.models.capabilities.gradients import Gradients, OnePass
from datablame.progress import expect
from datablame.results import Unit

_TOGETHER = 20
"""Orderings that are trained as one stack, which shares PyTorch's overhead for each step."""
_QUICK_ENOUGH = 0.7
"""The share of the model's fit that a quarter of a pass should reach."""


@dataclass(frozen=True)
class Options:
    permutations: int = option(100, "How many orderings.", least=1, most=1e6)
    lr: float | None = option(None, "The learning rate. By default, chosen on the training rows.", float, least=1e-12)
    seconds: float | None = budget_option()


def _scores(problem: Problem, options: Options, self_influence: bool) -> Scores:
    evaluation = orderings.evaluation(problem, self_influence)
    one_pass, note = _one_pass(problem, options)
    count = len(problem.train)
    seed = problem.seed
    reduce = evaluation.reduce

    def work(number: int) -> dict[str, Any]:
        random = np.random.default_rng([seed, number])
        orders = np.stack([random.permutation(count) for _ in range(_TOGETHER)])
        losses = one_pass.losses_along(orders, random.integers(2**31, size=_TOGETHER).tolist(), evaluation.rows)
        gains = np.stack(
            [reduce(before - after, added) for added, (before, after) in zip(orders.T, pairwise(losses), strict=True)],
            axis=1,
        )
        return orderings.block(zip(orders, np.where(np.isfinite(gains), gains, np.nan), strict=True))

    bank = Bank(
        problem,
        key=("one pass", evaluation.key, options.lr),
        prepare=lambda: work,
        stage="Training along random orderings",
        seconds_each=_block_seconds(problem, len(evaluation.rows)),
        uses_all_cores=True,
    )
    blocks = bank.blocks(math.ceil(options.permutations / _TOGETHER), options.seconds)
    scores = orderings.average(problem, evaluation, blocks, max_orderings=options.permutations)
    gradients = problem.model.get(GRADIENTS)
    may_be_slow = gradients.has_squared_loss and not _is_whitened(gradients, options)
    if may_be_slow and not one_pass.progress_by_quarter(problem.seed) >= _QUICK_ENOUGH:
        scores = scores.warned(
            "One pass learns this model slowly, so a row whose label overshoots can score as helpful; use "
            "influence-function to look for wrong labels."
        )
    return scores.noted(note)


def _is_whitened(gradients: Gradients, options: Options) -> bool:
    return options.lr is None and gradients.has_squared_loss and gradients.is_convex


def _one_pass(problem: Problem, options: Options) -> tuple[OnePass, str]:
    """How a pass moves, and a sentence that says so."""
    gradients = problem.model.get(GRADIENTS)
    if _is_whitened(gradients, options):
        return gradients.whitened_pass(), "Each pass starts from the labels' mean, with steps scaled by the curvature."
    if options.lr is not None:
        return gradients.sgd_pass(options.lr), f"The learning rate is {options.lr:.2g}."

    def choose() -> dict[str, float]:
        expect("Choosing a learning rate")
        return {"lr": gradients.best_pass_rate(problem.seed)}

    rate = float(problem.cache.remember("one-pass rate", choose)["lr"])
    return gradients.sgd_pass(rate, centred=gradients.has_squared_loss), f"The learning rate is {rate:.2g}."


def _block_seconds(problem: Problem, target_count: int) -> float:
    size = problem.model.size
    return len(problem.train) * (1.5e-3 + _TOGETHER * (target_count * size.row_seconds / 6 + 5e-9 * size.parameters))


ESTIMATOR = Estimator(
    name="g-shapley",
    title="G-Shapley",
    family="retraining",
    unit=Unit.UTILITY_SHARE,
    idea="Shows a fresh model the rows one by one in random orders, and credits each with what its step gained.",
    formula=r"\mathbb{E}_\pi\left[\ell^*(\theta) - \ell^*(\theta - \eta\, g_i(\theta))\right]",
    assumes="That one pass of SGD is a fair stand-in for training the model.",
    cost="One gradient step and one evaluation for each row of each ordering.",
    citation="Ghorbani and Zou 2019",
    needs=(GRADIENTS,),
    also_needs=(TRAINING, REFIT, LINEAR_HEAD),  # It starts from fresh weights, which a pretrained model never had.
    options=Options,
    seconds=lambda problem, options: min(
        options.permutations / _TOGETHER * _block_seconds(problem, len(problem.positions)), options.seconds or np.inf
    ),
    pairwise=partial(_scores, self_influence=False),
    self_influence=partial(_scores, self_influence=True),
    anytime=True,
)
