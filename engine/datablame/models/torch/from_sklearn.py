"""scikit-learn's linear models and MLPs as networks, which gives them the gradient methods."""

from dataclasses import replace

import torch
from torch import nn

from datablame.data.row_sources import as_row_source
from datablame.data.rows import Dataset, Rows
from datablame.models.linear.head import fitted_labels
from datablame.models.linear.objectives import has_intercept
from datablame.models.linear_head import LinearHead
from datablame.models.pipeline.parts import Parts
from datablame.models.recipe import Recipe
from datablame.models.torch import binding, weights
from datablame.models.torch.network import EncodedRows, Network
from datablame.numerics.arrays import Matrix
from datablame.store.cache import Cache

_ACTIVATIONS = {"identity": "none", "logistic": "sigmoid"}


def linear(parts: Parts, head: LinearHead, data: Dataset, device: object) -> Network:
    """The converged model, with its own penalty and class weights."""
    objective, theta = head.objective, torch.tensor(head.optimum.theta)
    width = len(theta) - has_intercept(parts.head)

    def encode(rows: Rows) -> Matrix:
        return head.design(rows)[:, :width]

    tensors = {"0.weight": theta[:width].T} | ({"0.bias": theta[-1]} if width < len(theta) else {})
    train = EncodedRows(as_row_source(objective.features[:, :width]), objective.labels, objective.weights)
    network = binding.bind(
        weights.mlp(tensors, "none"),
        encode,
        train,
        data.task == "classification",
        head.cache.within("as a network"),
        device,
        parts.label_transform,
    )
    return replace(binding.with_decay(network, objective.l2[0], objective.l2[-1]), is_convex=True)


def mlp(parts: Parts, data: Dataset, cache: Cache, device: object) -> Network:
    head, train, classes = parts.head, data.train, data.task == "classification"
    tensors: dict[str, torch.Tensor] = {}
    for position, (matrix, bias) in enumerate(zip(head.coefs_, head.intercepts_, strict=True)):
        tensors |= {f"{position}.weight": torch.tensor(matrix.T), f"{position}.bias": torch.tensor(bias)}
    net: nn.Module = weights.mlp(tensors, _ACTIVATIONS.get(head.activation, head.activation))
    encode = binding.encoding(parts.steps)
    network = binding.bind(
        net,
        encode,
        EncodedRows(as_row_source(encode(train)), fitted_labels(parts, train), train.weights),
        classes,
        cache,
        device,
        parts.label_transform,
    )
    # scikit-learn adds alpha ‖W‖² / 2 to each batch's summed loss, and halves the squared error.
    return binding.with_decay(
        network, head.alpha * len(train) / _batch_size(head, len(train)) * (1 if classes else 2), 0.0
    )


def mlp_recipe(parts: Parts, data: Dataset) -> Recipe | None:
    head = parts.head
    if head.solver == "lbfgs":
        return None
    rate = head.learning_rate_init / (2 if head.solver == "sgd" and data.task == "regression" else 1)
    return Recipe(head.solver, rate, min(head.momentum, 0.99), max(head.n_iter_, 1), _batch_size(head, len(data.train)))


def _batch_size(head: object, rows: int) -> int:
    size = rows if vars(head)["solver"] == "lbfgs" else vars(head)["batch_size"]
    return int(min(200 if size == "auto" else size, rows))
