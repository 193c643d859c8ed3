"""TracIn: how much training on the row lowered the target's loss along the way.

    checkpoints: Σ_c η_c g*(θ_c) · g_i(θ_c)            steps: Σ_{t: i in batch t} (η / b_t) g*(θ_t) · g_i(θ_t)

Normalised (GAS), both gradients have length 1 at every checkpoint or step.

Unit: ranking only. Step by step under plain SGD, share of the target's total loss drop, to first order. It describes
the run, not what removing the row would do.

Pruthi and others, "Estimating Training Data Influence by Tracing Gradient Descent", 2020; Hammoudeh and Lowd,
"Identifying a Training-Set Attack's Target Using Renormalized Influence Estimation", 2022.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from datablame.errors import OptionError
from datablame.estimators.declaration import Estimator, Problem, Scores, option
from datablame.models.capabilities import TRAINING
from datablame.numerics.arrays import FLOPS
from datablame.progress import track
from datablame.results import Unit

if TYPE_CHECKING:
    from datablame.models.torch.network import Batch, Network
    from datablame.models.torch.scoring import Step


@dataclass(frozen=True)
class Options:
    form: str = option(
        "checkpoints", "Sum over a few checkpoints, or over every step of a run.", allowed=("checkpoints", "steps")
    )
    layers: str | None = option(None, "Layer names with commas between them, or last. All by default.", str)
    normalise: bool = option(False, "Compare the gradients' directions only (GAS), so that well-fitted rows show.")


def pairwise(problem: Problem, options: Options) -> Scores:
    from datablame.models.torch import scoring

    training = problem.model.get(TRAINING)
    targets, shares = training.network.batch(problem.targets), problem.joint_shares
    if options.form == "steps":
        return _by_steps(problem, options, targets)
    values = scoring.dots(_checkpoints(problem, options), targets, shares, options.normalise)
    return Scores(values, [] if training.given_checkpoints else training.twin_notes())


def self_influence(problem: Problem, options: Options) -> Scores:
    from datablame.models.torch import scoring

    training = problem.model.get(TRAINING)
    if options.normalise:
        raise OptionError("Normalised, every row's influence on itself is the same; leave normalise out.")
    if options.form == "steps":
        return _by_steps(problem, options, None)
    total = np.zeros(len(problem.train))
    checkpoints = _checkpoints(problem, options)
    for network, rate in track(
        checkpoints, "Measuring gradients", len(checkpoints) * training.network.pass_seconds(len(total))
    ):
        for rows in network.parts(len(total)):
            as_target, as_row = network.own_gradients(network.train[rows])
            total[rows] += rate * scoring.as_array(as_target.inner(as_row))
    return Scores(total, [] if training.given_checkpoints else training.twin_notes())


def _checkpoints(problem: Problem, options: Options) -> list[tuple["Network", float]]:
    return [(network.only(options.layers), rate) for network, rate in problem.model.get(TRAINING).checkpoints()]


def _by_steps(problem: Problem, options: Options, targets: "Batch | None") -> Scores:
    from datablame.models.torch import scoring

    if options.normalise or options.layers:
        raise OptionError("normalise and layers are for the checkpoint form; leave them out, or choose that form.")
    training = problem.model.get(TRAINING)
    run, recipe = training.run, training.recipe
    rate = 0 * training.network.theta + recipe.lr
    seconds = 3 * training.seconds() + len(run.batches) * training.network.pass_seconds(len(targets or ()))

    def steps() -> Iterator["Step"]:
        for before, _ in track(run.forwards(), "Following the training run", seconds, len(run.batches)):
            yield run.batches[before.number], run.row_gradients(before), run.network_at(before), rate

    values = scoring.step_sums(training.network, targets, problem.joint_shares, steps())
    if recipe.optimizer == "sgd" and not recipe.momentum and not run.decay.any():
        return Scores(values, training.twin_notes(), unit=Unit.UTILITY_SHARE)
    return Scores(
        values,
        training.twin_notes(),
        notes=["The run is not plain SGD, so the scores do not add up to the drop in loss."],
    )


def seconds(problem: Problem, options: Options) -> float:
    size = problem.model.size
    return size.run_seconds + 5 * len(problem.train) * (size.row_seconds + size.gradient_cells / FLOPS)


ESTIMATOR = Estimator(
    name="tracin",
    title="TracIn",
    family="dynamic gradient",
    unit=Unit.RANKING,
    idea="Adds up, along the training run, how far the row's gradient pointed the same way as the target's.",
    formula=r"\sum_c \eta_c\, g^*(\theta_c) \cdot g_i(\theta_c)",
    assumes="Plain SGD. It describes what happened in the run, not what removing the row would do.",
    cost="One pass over the rows for each checkpoint.",
    citation="Pruthi and others 2020",
    needs=(TRAINING,),
    options=Options,
    seconds=seconds,
    pairwise=pairwise,
    self_influence=self_influence,
)
