"""HyDRA: the derivative of the target's final loss in the row's weight, through every step of training.

    score = −g*(θ_T) · dθ_T/dw_i

One reverse sweep gives every row's exact score, at one Hessian-vector product for each step and target. The
Hessian-free form drops that product and keeps momentum and weight decay.

Unit: loss change on removal, to first order; Hessian-free, ranking only, since its scores grow with the run. On a
long run of a deep network the exact derivative can be far larger than any real change.

Chen and others, "HyDRA: Hypergradient Data Relevance Analysis for Interpreting Deep Neural Networks", 2021.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from datablame.errors import ModelError
from datablame.estimators.declaration import Estimator, Problem, Scores, option
from datablame.models.capabilities import TRAINING
from datablame.numerics.arrays import Array
from datablame.results import Unit

if TYPE_CHECKING:
    from datablame.models.torch.network import Batch
    from datablame.models.torch.training import Training

EXACT_OWN_SECONDS = 30
"""Self-influence is exact by default where the estimated cost is below this."""


@dataclass(frozen=True)
class Options:
    form: str | None = option(
        None, "Exact by default, unless that is too dear for self-influence.", str, allowed=("exact", "hessian-free")
    )


def pairwise(problem: Problem, options: Options) -> Scores:
    training = problem.model.get(TRAINING)
    targets = training.network.batch(problem.targets)
    if options.form == "hessian-free":
        return _hessian_free(training, targets, problem.joint_shares)
    return _checked(np.concatenate([block for _, block in _exact(training, targets, problem.joint_shares)]), training)


def self_influence(problem: Problem, options: Options) -> Scores:
    training = problem.model.get(TRAINING)
    if options.form == "exact" or (
        options.form is None and _sweep_seconds(training, len(problem.train)) < EXACT_OWN_SECONDS
    ):
        return _checked(
            np.concatenate(
                [block[:, part].diagonal() for part, block in _exact(training, training.network.train, None)]
            ),
            training,
        )
    scores = _hessian_free(training, None, None)
    dear = (
        "Exact self-influence needs a sweep for every row, so this is the Hessian-free form; set form='exact' to wait "
        "for it."
    )
    return replace(scores, warnings=scores.warnings + [dear] * (options.form is None))


def _exact(training: "Training", targets: "Batch", shares: Array | None) -> Iterator[tuple[slice, Array]]:
    from datablame.models.torch import scoring, unrolling

    for part, vectors in training.final.target_vectors(targets, shares, copies=32):
        left = 1 if shares is not None else len(targets) - part.start
        yield part, scoring.as_array(unrolling.exact(training.run, vectors, _sweep_seconds(training, left)))


def _hessian_free(training: "Training", targets: "Batch | None", shares: Array | None) -> Scores:
    from datablame.models.torch import scoring, unrolling

    steps = unrolling.hessian_free(training.run, training.final, 5 * training.seconds())
    return replace(_checked(scoring.step_sums(training.network, targets, shares, steps), training), unit=Unit.RANKING)


def _checked(values: Array, training: "Training") -> Scores:
    if not np.isfinite(values).all():
        raise ModelError(
            "The derivative through this run overflows; set form='hessian-free', or give a shorter recipe."
        )
    wild = (
        "The derivative through this run is far larger than any real change in loss, so the run is chaotic; set "
        "form='hessian-free', or choose trak."
    )
    is_wild = training.network.loss.kind != "squared" and not training.network.is_convex and np.abs(values).max() > 1e3
    return Scores(values, training.twin_notes() + [wild] * bool(is_wild))


def _sweep_seconds(training: "Training", targets: int) -> float:
    network, steps = training.network, len(training.run.batches)
    each = 2 * (network.pass_seconds(training.recipe.batch_size) - network.pass_seconds(0)) + 5e-9 * network.layout.size
    return 4 * training.seconds() + targets * steps * each


ESTIMATOR = Estimator(
    name="hydra",
    title="HyDRA",
    family="dynamic gradient",
    unit=Unit.LOSS_CHANGE,
    idea="Follows a small change in the row's weight through every step of training to the target's loss.",
    formula=r"-\,g^*(\theta_T) \cdot \frac{d\theta_T}{dw_i}",
    assumes="A run that can be replayed, and that responds smoothly to small changes.",
    cost="A few training runs for each target.",
    citation="Chen and others 2021",
    needs=(TRAINING,),
    options=Options,
    seconds=lambda problem, _: 6 * problem.model.size.run_seconds,
    pairwise=pairwise,
    self_influence=self_influence,
)
