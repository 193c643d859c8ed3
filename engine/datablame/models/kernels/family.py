"""What kernels add to any scikit-learn model: the leaf kernel if it is made of trees, else one of its own kind."""

from functools import cache as once

from datablame.models.capabilities import LEAF_KERNEL, MODEL_KERNEL
from datablame.models.family import Family
from datablame.models.kernels.head_kernel import HeadKernel
from datablame.models.model import Gated, Model
from datablame.models.pipeline.bound import PIPELINE


def _extend(model: Model) -> Model:
    if not model.has(PIPELINE):
        return model
    kernel = once(lambda: HeadKernel(model.get(PIPELINE)))
    return model.with_offers(
        {
            LEAF_KERNEL: Gated(lambda: kernel() if kernel().has_leaves else f"{model.name} is not made of trees"),
            MODEL_KERNEL: Gated(lambda: f"{model.name} is made of trees" if kernel().has_leaves else kernel()),
        }
    )


KERNELS = Family(extend=_extend)
