"""The leaf kernel: a tree model taken as kernel ridge regression, where rows are alike if they share leaves.

    K(x, x′) = mean over trees of [same leaf] / (weight of the training rows in that leaf)
    score = g* · [k* (μI + W K)⁻¹]_i · e_i

with g* minus the gradient of the target's loss, e_i the row's residual, W the rows' curvatures and μ a damping.
Boosted trees work in the logits, with each class's own trees. A forest averages labels, so its W is the rows' weights.
With refits, K and g* are pooled over them, and e_i comes from those that did not see the row.

Unit: ranking only. It needs leaf membership alone, so subsampling, penalties and class weights are no obstacle.
"""

from datablame.estimators.shared import kernel_scores
from datablame.models.capabilities import LEAF_KERNEL

ESTIMATOR = kernel_scores.estimator(
    LEAF_KERNEL,
    name="leaf-kernel",
    title="Leaf kernel",
    idea="Counts a row by how many small leaves it shares with the target, and by which way its label pulls.",
    assumes="That rows which share leaves would go on sharing them after retraining.",
)
