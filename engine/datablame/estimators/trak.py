"""TRAK: how far the row moves the target's margin in a linearised network, averaged over several networks.

    score = mean[ φ*ᵀ (G + λ)⁻¹ φ_i ] · mean[ w_i (1 − p_i) ]

with φ the gradient of the log odds of a row's label, and p_i the chance given to that label. For a number, φ is the
prediction's gradient, the residual takes the place of 1 − p, and the target's own residual gives the sign.

The paper inverts a random projection of ΦᵀΦ. Here G is the Gauss-Newton matrix over all parameters, exact or as
EK-FAC, which keeps the gradients factored and adds no noise. A trained network is nearly certain of its own rows,
so p is taken at a temperature.

Unit: ranking only. Park and others, "TRAK: Attributing Model Behavior at Scale", 2023.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from datablame.estimators import influence_function
from datablame.estimators.declaration import Estimator, Problem, Scores, option
from datablame.models.capabilities import GRADIENTS, TRAINING
from datablame.models.gradients import InverseCurvature
from datablame.numerics.arrays import Array
from datablame.progress import in_stages
from datablame.results import Unit


@dataclass(frozen=True)
class Options:
    ensemble: int = option(
        0, "How many more networks to train, each on half the rows, and average over.", least=0, most=1000
    )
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
    networks = [problem.model.get(GRADIENTS)]
    notes = []
    if options.ensemble:
        training = problem.model.get(TRAINING)
        networks += training.ensemble(options.ensemble, share=0.5)
        notes.append(f"Averaged over the model and {options.ensemble} networks trained with {training.recipe}.")
    kernels = in_stages(
        lambda network: kernel(network.inverse_curvature(damping=options.damping, seed=problem.seed)),
        networks,
        "Scoring with each network",
        influence_function.network_seconds(problem),
    )
    default_temperature = 1.0 if options.ensemble or networks[0].is_convex else 2.0
    temperature = options.temperature or default_temperature
    errors = np.mean([network.margin_errors(temperature) for network in networks], axis=0)
    return Scores(reduce(np.add, kernels) * (errors / len(networks)), notes=notes)


def seconds(problem: Problem, options: Options) -> float:
    scoring = (1 + options.ensemble) * influence_function.network_seconds(problem)
    training = options.ensemble * problem.model.size.run_seconds / 4
    return scoring + training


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
    cost="As the influence function, for each network of the ensemble.",
    citation="Park and others 2023",
    needs=(GRADIENTS,),
    options=Options,
    seconds=seconds,
    pairwise=pairwise,
    self_influence=self_influence,
)
