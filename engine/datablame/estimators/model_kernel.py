"""The model's kernel: the leaf kernel's formula, with the kind of kernel that suits a model without trees.

    score = g* · [k* (μI + W K)⁻¹]_i · e_i

A support vector machine has its own K, and its dual coefficients for e. Nearest neighbours and naive Bayes have closed
forms in place of the solve. Voting and stacking add up their members by the chain rule. Any other model gets a smooth
kernel on its features.

Unit: ranking only. The result names the stand-in that was used.
"""

from datablame.estimators.shared import kernel_scores
from datablame.models.capabilities import MODEL_KERNEL

ESTIMATOR = kernel_scores.estimator(
    MODEL_KERNEL,
    name="model-kernel",
    title="Model kernel",
    idea="Counts a row by how alike it is to the target for this kind of model, and by which way its label pulls.",
    assumes="That the model acts like kernel ridge regression on its own features.",
)
