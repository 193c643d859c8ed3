"""The gradient capabilities of scikit-learn's linear models and MLPs. torch is loaded only when one is used."""

from collections.abc import Callable
from functools import cache as once
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

from datablame.data.rows import Dataset
from datablame.models.capabilities import GRADIENTS, LAST_LAYER, TRAINING, Size
from datablame.models.gradients import Gradients
from datablame.models.linear import objectives
from datablame.models.linear_head import LinearHead
from datablame.models.pipeline.parts import Parts, resamples
from datablame.models.recipe import Recipe, short_recipe
from datablame.numerics import losses
from datablame.numerics.arrays import FLOPS
from datablame.numerics.objective import MAX_PARAMETERS
from datablame.store.cache import Cache

if TYPE_CHECKING:
    from datablame.models.torch.network import Network
    from datablame.models.torch.training import Training


def offers(
    parts: Parts,
    spec: objectives.Spec | str,
    head: Callable[[], LinearHead],
    data: Dataset,
    recipe: Recipe | None,
    seed: int,
    cache: Cache,
    device: object,
) -> tuple[dict[Any, Any], Size]:
    is_mlp = type(parts.head) in (MLPClassifier, MLPRegressor)
    if (reason := _why_no_mlp(parts) if is_mlp else _why_no_linear(parts, spec)) is not None:
        return {GRADIENTS: reason, TRAINING: reason}, Size()

    @once
    def network() -> "Network":
        from datablame.models.torch import from_sklearn

        return (
            from_sklearn.mlp(parts, data, cache, device) if is_mlp else from_sklearn.linear(parts, head(), data, device)
        )

    def gradients() -> Gradients:
        from datablame.models.torch.gradients import NetworkGradients

        return NetworkGradients(network())

    @once
    def training() -> "Training":
        from datablame.models.torch import from_sklearn
        from datablame.models.torch.training import Training

        stated = recipe or (from_sklearn.mlp_recipe(parts, data) if is_mlp else None)
        return Training(network(), stated, seed, data.targets.take(np.arange(min(1000, len(data.targets)))))

    @once
    def last_layer() -> LinearHead:
        from datablame.models.torch.last_layer import LastLayer

        return LastLayer(network(), data).head()

    matrices = parts.head.coefs_ if is_mlp else [objectives.parameters(parts.head)]
    parameters, steps = (
        sum(matrix.size for matrix in matrices),
        (recipe or short_recipe(len(data.train))).steps(len(data.train)),
    )
    size = Size(parameters, sum(sum(matrix.shape) for matrix in matrices), 1e-6 + 6 * parameters / FLOPS, 6e-4 * steps)
    has_last = is_mlp and matrices[-1].size + matrices[-1].shape[1] <= MAX_PARAMETERS
    return {GRADIENTS: gradients, TRAINING: training} | ({LAST_LAYER: last_layer} if has_last else {}), size


def _why_no_mlp(parts: Parts) -> str | None:
    if any(map(resamples, parts.steps)):
        return "the pipeline resamples its rows, so the model was not fitted on them one for one"
    return "the MLP has a Poisson loss" if parts.head.out_activation_ == "exp" else None


def _why_no_linear(parts: Parts, spec: objectives.Spec | str) -> str | None:
    if isinstance(spec, str):
        return spec
    one_logit = spec.loss is losses.LOGISTIC and objectives.parameters(parts.head).shape[1] == 1
    if spec.l1_ratio * spec.strength > 0 or not (
        one_logit or isinstance(spec.loss, losses.SquaredError | losses.Softmax)
    ):
        return "gradient descent here covers only log loss and squared error with no L1 penalty"
    return None
