"""TracIn: how much training on the row lowered the target's loss along the way.

    checkpoints: Σ_c η_c g*(θ_c) · g_i(θ_c)            steps: Σ_{t: i in batch t} (η / b_t) g*(θ_t) · g_i(θ_t)

Normalised (GAS), both gradients have length 1 at every checkpoint or step.

Unit: ranking only. Step by step under plain SGD, share of the target's total loss drop, to first order. It describes
the run, not what removing the row would do.

Pruthi and others, "Estimating Training Data Influence by Tracing Gradient Descent", 2020; Hammoudeh and Lowd,
"Identifying a Training-Set Attack's Target Using Renormalized Influence Estimation", 2022.
"""

from dataclasses import dataclass

from datablame.data.rows import Rows
from datablame.errors import OptionError
from datablame.estimators.declaration import Estimator, Problem, Scores, option
from datablame.estimators.shared.halves import RefitOptions
from datablame.models.capabilities import CHECKPOINTS, TRAINING
from datablame.models.capabilities.gradients import Checkpoints
from datablame.models.model import Model
from datablame.remarks import Remark
from datablame.results import Unit


@dataclass(frozen=True)
class Options(RefitOptions):
    form: str = option(
        "checkpoints", "Sum over a few checkpoints, or over every step of a run.", allowed=("checkpoints", "steps")
    )
    layers: str | None = option(None, "Layer names with commas between them, or last. All by default.", str)
    normalise: bool = option(False, "Compare the gradients' directions only (GAS), so that well-fitted rows show.")


def pairwise(problem: Problem, options: Options) -> Scores:
    if options.form == "steps":
        return _by_steps(problem, options, problem.targets)
    checkpoints, warnings = _checkpoints(problem.model)
    values = checkpoints.checkpoint_dots(
        problem.targets, problem.joint_shares, layers=options.layers, normalise=options.normalise
    )
    return Scores(values, warnings, notes=list(checkpoints.notes))


def self_influence(problem: Problem, options: Options) -> Scores:
    if options.normalise:
        raise OptionError("Normalised, every row's influence on itself is the same; leave normalise out.")
    if options.form == "steps":
        return _by_steps(problem, options, None)
    checkpoints, warnings = _checkpoints(problem.model)
    return Scores(checkpoints.checkpoint_self_dots(layers=options.layers), warnings, notes=list(checkpoints.notes))


def _checkpoints(model: Model) -> tuple[Checkpoints, list[Remark]]:
    if model.has(CHECKPOINTS):
        return model.get(CHECKPOINTS), []
    training = model.get(TRAINING)
    return training.checkpoints(), [] if training.has_user_checkpoints else training.twin_warnings()


def _by_steps(problem: Problem, options: Options, targets: Rows | None) -> Scores:
    if options.normalise or options.layers:
        raise OptionError("normalise and layers are for the checkpoint form; leave them out, or choose that form.")
    training = problem.model.get(TRAINING)
    values = training.step_dots(targets, problem.joint_shares)
    if training.is_plain_sgd:
        return Scores(values, training.twin_warnings(), unit=Unit.UTILITY_SHARE)
    note = "The run is not plain SGD, so the scores do not add up to the drop in loss."
    return Scores(values, training.twin_warnings()).noted(note)


def seconds(problem: Problem, options: Options) -> float:
    size = problem.model.size
    return size.run_seconds + 5 * len(problem.train) * size.row_seconds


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
    needs=(TRAINING, CHECKPOINTS),
    options=Options,
    seconds=seconds,
    pairwise=pairwise,
    self_influence=self_influence,
)
