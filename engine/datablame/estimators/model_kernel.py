"""The model's kernel: the leaf kernel's formula, with the kind of kernel that suits a model without trees.

    score = g* · [k* (μI + W K)⁻¹]_i · e_i

A support vector machine has its own K, and its dual coefficients for e. Nearest neighbours and naive Bayes have closed
forms in place of the solve. Voting and stacking add up their members by the chain rule. Any other model gets a smooth
kernel on its features.

Unit: ranking only. The result names the stand-in that was used.
"""

from functools import partial

from datablame.estimators.declaration import Estimator
from datablame.estimators.shared import kernel_scores
from datablame.estimators.shared.halves import RefitOptions
from datablame.models.capabilities import MODEL_KERNEL
from datablame.results import Unit

ESTIMATOR = Estimator(
    name="model-kernel",
    title="Model kernel",
    family="kernel",
    unit=Unit.RANKING,
    idea="Counts a row by how alike it is to the target for this kind of model, and by which way its label pulls.",
    formula=r"g^* \cdot \left[k^* (\mu I + W K)^{-1}\right]_i \, e_i",
    assumes="That the model acts like kernel ridge regression on its own features.",
    cost="About one fit, and half a fit for each refit. Then little for each target.",
    citation="datablame's own, after the representer theorem",
    needs=(MODEL_KERNEL,),
    options=RefitOptions,
    seconds=partial(kernel_scores.seconds, MODEL_KERNEL),
    pairwise=partial(kernel_scores.pairwise, MODEL_KERNEL),
    self_influence=partial(kernel_scores.self_influence, MODEL_KERNEL),
    anytime=True,
    pools_refits=True,
)
