"""TRAK: how far the row moves the target's margin in a linearised network, averaged over several networks.

    score = mean[ φ*ᵀ (G + λ)⁻¹ φ_i ] · mean[ w_i (1 − p_i) ]

with φ the gradient of the log odds of a row's label, and p_i the chance given to that label. For a number, φ is the
prediction's gradient, the residual takes the place of 1 − p, and the target's own residual gives the sign.

The paper inverts a random projection of ΦᵀΦ. Here G is the Gauss-Newton matrix over all parameters, exact or as
EK-FAC, which keeps the gradients factored and adds no noise. A trained network is nearly certain of its own rows,
so p is taken at a temperature, and 1 − p has a floor. With refits, p_i comes from the networks that did
not see the row.

Unit: ranking only. Park and others, "TRAK: Attributing Model Behavior at Scale", 2023.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from datablame.estimators import influence_function
from datablame.estimators.declaration import Estimator, Problem, Scores, option
from datablame.estimators.shared import halves
from datablame.estimators.shared.halves import RefitOptions
from datablame.models.capabilities import GRADIENTS, TRAINING
from datablame.models.capabilities.gradients import Gradients, InverseCurvature
from datablame.numerics.arrays import Array
from datablame.numerics.sampling import held_out_mean
from datablame.progress import in_stages
from datablame.remarks import Remark
from datablame.results import Unit

_LEAST_ERROR = 0.02
"""Rows that teach a network one wrong rule are fitted best of all, and would have no say. With this floor, nine in ten
of such planted rows reach the top ten of a tightly fitted dense network. A higher one lowers its LDS."""


@dataclass(frozen=True)
class Options(RefitOptions):
    temperature: float | None = option(
        None, "Divides the logits before a row's error is read. 2 for a network alone, else 1.", float, least=0.01
    )
    damping: float | None = option(
        None, "Added to the summed curvature. For a network, its mean eigenvalue.", float, least=0
    )


def pairwise(problem: Problem, options: Options) -> Scores:
    targets = problem.targets

    def kernel(inverse: InverseCurvature) -> Array:
        return inverse.dots(targets, problem.joint_shares, of_targets="gain", of_rows="margin")

    return _averaged(problem, options, kernel)


def self_influence(problem: Problem, options: Options) -> Scores:
    return _averaged(problem, options, lambda inverse: inverse.self_dots(of_targets="gain", of_rows="margin"))


def _averaged(problem: Problem, options: Options, kernel: Callable[[InverseCurvature], Array]) -> Scores:
    """The mean over the networks of φ*ᵀ (G + λ)⁻¹ φ_i, times the mean of w_i (1 − p_i)."""

    def kernel_of(network: Gradients) -> Array:
        return kernel(network.inverse_curvature(damping=options.damping, seed=problem.seed))

    model = problem.model.get(GRADIENTS)
    refits = options.refits
    if not refits:
        own_errors = model.margin_errors(options.temperature or (1.0 if model.is_convex else 2.0))
        if not (options.temperature or model.is_convex or model.has_squared_loss):
            own_errors = np.maximum(own_errors, _LEAST_ERROR * problem.train.weights)
        return Scores(kernel_of(model) * own_errors)

    training = problem.model.get(TRAINING)
    banked = replace(problem, cache=problem.model_cache or problem.cache)
    pairs = halves.fitted(banked, ("networks", training.refits_described), training.subset_fits, refits)
    networks = [training.networks_of(pair) for pair in pairs]
    errors = [
        held_out_mean([network.margin_errors(options.temperature or 1.0) for network in two], pair["kept"])
        for two, pair in zip(networks, pairs, strict=True)
    ]
    mean_errors, errors_stderr = halves.mean_and_stderr(errors)
    kernels = in_stages(
        lambda two: (kernel_of(two[0]) + kernel_of(two[1])) / 2,
        networks,
        "Scoring with each network",
        2 * influence_function.network_seconds(problem),
    )
    mean_kernel, kernel_stderr = halves.mean_and_stderr(kernels)
    stderr = None
    if kernel_stderr is not None and errors_stderr is not None:
        stderr = np.hypot(kernel_stderr * mean_errors, mean_kernel * errors_stderr)
    notes = [halves.note(pairs), Remark.note("method", f"They were trained with {training.refits_described}.")]
    return Scores(mean_kernel * mean_errors, stderr=stderr, notes=notes)


def seconds(problem: Problem, options: Options) -> float:
    refits = options.refits or 0
    return max(refits, 1) * influence_function.network_seconds(problem) + refits * problem.model.size.run_seconds / 3


ESTIMATOR = Estimator(
    name="trak",
    title="TRAK",
    family="static gradient",
    unit=Unit.RANKING,
    idea=(
        "Treats the network as a linear model of its own gradients, and asks how far the row moves the target's margin."
    ),
    formula=r"\phi^{*\top} (G + \lambda I)^{-1} \phi_i \,(1 - p_i)",
    assumes="That the network is nearly linear in its parameters around where training left it.",
    cost="As the influence function, for the network or for each refit.",
    citation="Park and others 2023",
    needs=(GRADIENTS,),
    options=Options,
    seconds=seconds,
    pairwise=pairwise,
    self_influence=self_influence,
    pools_refits=True,
)
