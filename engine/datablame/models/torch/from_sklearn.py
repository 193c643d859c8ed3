"""scikit-learn's linear models and MLPs as networks, which gives them the gradient methods."""

from dataclasses import replace
from typing import Any

import torch

from datablame.data.row_sources import RowSource, as_row_source
from datablame.data.rows import Rows
from datablame.models.capabilities.linear_head import LinearHead
from datablame.models.pipeline.bound import BoundPipeline
from datablame.models.pipeline.parts import fits_intercept
from datablame.models.recipe import Recipe
from datablame.models.torch import building
from datablame.models.torch.curvature.last_layer import LastLayer
from datablame.models.torch.loading import weights
from datablame.models.torch.network import EncodedRows, Network
from datablame.models.torch.network_gradients import NetworkGradients
from datablame.models.torch.training.history import Training

_ACTIVATIONS = {"identity": "none", "logistic": "sigmoid"}


class AsNetwork:
    """What a model offers through the network that stands for it."""

    def __init__(self, network: Network, pipeline: BoundPipeline, recipe: Recipe | None) -> None:
        self.gradients = NetworkGradients(network)
        self.training = Training(network, recipe, pipeline.seed, pipeline.data)
        self.last_layer = LastLayer(network, pipeline.data)


def linear(pipeline: BoundPipeline, head: LinearHead) -> AsNetwork:
    """The converged model, with its own penalty and class weights."""
    parts, objective = pipeline.parts, head.objective
    theta = torch.tensor(head.optimum.theta)
    tensors = {"0.weight": theta.T}
    if fits_intercept(parts.head):
        tensors = {"0.weight": theta[:-1].T, "0.bias": theta[-1]}
    width = tensors["0.weight"].shape[1]

    def encode(rows: Rows) -> RowSource:
        return as_row_source(head.design(rows)[:, :width])

    network = building.build_network(
        weights.mlp(tensors, "none"),
        encode=encode,
        train=EncodedRows(as_row_source(objective.features[:, :width]), objective.labels, objective.weights),
        target_type=pipeline.data.target_type,
        label_transform=parts.label_transform,
        cache=head.cache.within("as a network"),
        device=pipeline.device,
    )
    network = building.with_decay(network, on_weights=objective.l2[0], on_biases=objective.l2[-1])
    return AsNetwork(replace(network, is_convex=True), pipeline, pipeline.recipe)


def mlp(pipeline: BoundPipeline) -> AsNetwork:
    """The same weights and activation in torch, with the MLP's own penalty."""
    parts, head, data = pipeline.parts, pipeline.parts.head, pipeline.data
    tensors: dict[str, torch.Tensor] = {}
    for position, (matrix, bias) in enumerate(zip(head.coefs_, head.intercepts_, strict=True)):
        tensors[f"{position}.weight"] = torch.tensor(matrix.T)
        tensors[f"{position}.bias"] = torch.tensor(bias)
    net = weights.mlp(tensors, _ACTIVATIONS.get(head.activation, head.activation))
    network = building.build_from_parts(replace(parts, head=net), data, cache=pipeline.cache, device=pipeline.device)
    # scikit-learn adds alpha ‖W‖² / 2 to each batch's summed loss.
    batch_count = len(data.train) / _batch_size(head, len(data.train))
    network = building.with_decay(network, on_weights=head.alpha * batch_count * _loss_scale(head), on_biases=0.0)
    return AsNetwork(network, pipeline, pipeline.recipe or _recipe(head, len(data.train)))


def _recipe(head: Any, row_count: int) -> Recipe | None:
    """How the MLP was trained, or None if that was not by gradient descent."""
    if head.solver == "lbfgs":
        return None
    rate = head.learning_rate_init
    if head.solver == "sgd":  # Adam's steps do not depend on the scale of the loss.
        rate /= _loss_scale(head)
    return Recipe(
        optimizer=head.solver,
        lr=rate,
        momentum=min(head.momentum, 0.99),
        epochs=max(head.n_iter_, 1),
        batch_size=_batch_size(head, row_count),
    )


def _loss_scale(head: Any) -> int:
    """The loss here over scikit-learn's, which halves the squared error."""
    return 2 if head.loss == "squared_error" else 1


def _batch_size(head: Any, row_count: int) -> int:
    if head.solver == "lbfgs":
        return row_count
    size = 200 if head.batch_size == "auto" else head.batch_size
    return int(min(size, row_count))
