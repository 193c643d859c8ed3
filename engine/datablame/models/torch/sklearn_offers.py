"""The gradient capabilities of scikit-learn's linear models and MLPs. torch is loaded only when one is used."""

from dataclasses import dataclass, replace
from functools import cache as once
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

from datablame.models.capabilities import GRADIENTS, LAST_LAYER, LINEAR_HEAD, TRAINING
from datablame.models.capabilities.gradients import Gradients, Training
from datablame.models.capabilities.linear_head import LinearHead
from datablame.models.capabilities.linear_objective import LINEAR_OBJECTIVE
from datablame.models.model import Model, Size
from datablame.models.pipeline.bound import PIPELINE, BoundPipeline
from datablame.models.pipeline.parts import WHY_NOT_RESAMPLED, Parts, linear_parameters, resamples
from datablame.models.recipe import short_recipe
from datablame.numerics import losses
from datablame.numerics.arrays import FLOPS, Array
from datablame.numerics.objective import MAX_PARAMETERS

if TYPE_CHECKING:
    from datablame.models.torch.network import Network

_CHECKED_ROWS = 1000


def extend(model: Model) -> Model:
    if not model.has(PIPELINE):
        return model
    pipeline = model.get(PIPELINE)
    head = pipeline.parts.head
    is_mlp = type(head) in (MLPClassifier, MLPRegressor)
    reason = _why_no_mlp(pipeline.parts) if is_mlp else _why_no_linear(model)
    if reason is not None:
        return model.with_offers({GRADIENTS: reason, TRAINING: reason})
    as_network = _AsNetwork(model, pipeline, is_mlp)
    matrices = head.coefs_ if is_mlp else [linear_parameters(head)]
    model = model.with_offers({GRADIENTS: as_network.gradients, TRAINING: once(as_network.training)})
    last_layer_size = matrices[-1].size + matrices[-1].shape[1]
    if is_mlp and last_layer_size <= MAX_PARAMETERS:
        model = model.with_offers({LAST_LAYER: once(as_network.last_layer)})
    return replace(model, size=_size(matrices, pipeline))


@dataclass(frozen=True, eq=False)
class _AsNetwork:
    model: Model
    pipeline: BoundPipeline
    is_mlp: bool

    @cached_property
    def network(self) -> "Network":
        from datablame.models.torch import from_sklearn

        pipeline = self.pipeline
        if self.is_mlp:
            return from_sklearn.mlp(pipeline.parts, pipeline.data, pipeline.cache, pipeline.device)
        return from_sklearn.linear(pipeline.parts, self.model.get(LINEAR_HEAD), pipeline.data, pipeline.device)

    def gradients(self) -> Gradients:
        from datablame.models.torch.network_gradients import NetworkGradients

        return NetworkGradients(self.network)

    def training(self) -> Training:
        from datablame.models.torch import from_sklearn
        from datablame.models.torch.training import history

        data, recipe = self.pipeline.data, self.pipeline.recipe
        if recipe is None and self.is_mlp:
            recipe = from_sklearn.mlp_recipe(self.pipeline.parts, data)
        checked_rows = data.targets.take(np.arange(min(_CHECKED_ROWS, len(data.targets))))
        return history.Training(self.network, recipe, self.pipeline.seed, checked_rows)

    def last_layer(self) -> LinearHead:
        from datablame.models.torch.curvature.last_layer import LastLayer

        return LastLayer(self.network, self.pipeline.data).head()


def _size(matrices: list[Array], pipeline: BoundPipeline) -> Size:
    row_count = len(pipeline.data.train)
    recipe = pipeline.recipe or short_recipe(row_count)
    parameters = sum(matrix.size for matrix in matrices)
    return Size(
        parameters=parameters,
        gradient_cells=sum(sum(matrix.shape) for matrix in matrices),
        row_seconds=1e-6 + 6 * parameters / FLOPS,
        run_seconds=6e-4 * recipe.steps(row_count),
    )


def _why_no_mlp(parts: Parts) -> str | None:
    if any(map(resamples, parts.steps)):
        return WHY_NOT_RESAMPLED
    return "the MLP has a Poisson loss" if parts.head.out_activation_ == "exp" else None


def _why_no_linear(model: Model) -> str | None:
    if not model.has(LINEAR_OBJECTIVE):
        return model.why_not(LINEAR_OBJECTIVE)
    objective = model.get(LINEAR_OBJECTIVE)
    output_count = linear_parameters(model.get(PIPELINE).parts.head).shape[1]
    is_binary_logistic = objective.loss is losses.LOGISTIC and output_count == 1
    has_network_loss = is_binary_logistic or isinstance(objective.loss, losses.SquaredError | losses.Softmax)
    if not has_network_loss or objective.l1_ratio * objective.strength > 0:
        return "gradient descent here covers only log loss and squared error with no L1 penalty"
    return None
