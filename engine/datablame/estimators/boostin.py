"""BoostIn: TracIn for boosted trees. A row counts in each tree where it shares the target's leaf.

    score = Σ_t [same leaf] · g*_t · η w_i (g_i + γ h_i) / Z

with g*_t the target's loss gradient before tree t, γ the leaf's value before the learning rate η, and Z its summed
curvature and penalty. The authors' code puts ηγ in place of γ; only γ is the leaf's true derivative.

Unit: ranking only. It holds the splits fixed, and ignores what a change in one tree does to the later ones.
Brophy, Hammoudeh and Lowd, "Adapting and Evaluating Influence-Estimation Methods for Gradient-Boosted Decision
Trees", 2023.
"""

import numpy as np

from datablame.estimators.declaration import Estimator, Problem, Scores
from datablame.estimators.shared.halves import RefitOptions
from datablame.models.capabilities import LEAVES
from datablame.numerics.arrays import blocks
from datablame.progress import track
from datablame.results import Unit


def pairwise(problem: Problem, options: RefitOptions) -> Scores:
    leaves = problem.model.get(LEAVES)
    slopes = leaves.slopes(problem.targets)
    if problem.joint:
        return Scores((leaves.pushes @ (slopes.T @ problem.shares))[None])
    target_count = slopes.shape[0]
    parts = track(blocks(target_count, max(leaves.pushes.shape)), "Scoring the rows")
    return Scores(problem.by_targets((part, (leaves.pushes @ slopes[part].T.toarray()).T) for part in parts))


def self_influence(problem: Problem, options: RefitOptions) -> Scores:
    leaves = problem.model.get(LEAVES)
    return Scores(
        np.einsum("tn,tn->n", leaves.slopes_in(leaves.train_leaves, problem.train.labels), leaves.train_pushes)
    )


ESTIMATOR = Estimator(
    name="boostin",
    title="BoostIn",
    family="dynamic gradient",
    unit=Unit.RANKING,
    idea="Adds up, tree by tree, how far the row moved the leaf that it shares with the target.",
    formula=r"\sum_t [\text{same leaf}]\; g^*_t\, \frac{\eta\,(g_i + \gamma h_i)}{\sum h + \lambda}",
    assumes="That the trees would split in the same places without the row.",
    cost="About one fit, then next to nothing for each target.",
    citation="Brophy and others 2023",
    needs=(LEAVES,),
    options=RefitOptions,
    seconds=lambda problem, _: 3e-8 * problem.model.get(LEAVES).train_leaves.size,
    pairwise=pairwise,
    self_influence=self_influence,
)
