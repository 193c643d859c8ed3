"""Putting a PyTorch network's capabilities together."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache as once
from typing import Any

import numpy as np
import torch
from torch import nn

from datablame.data.rows import Dataset, Expectations
from datablame.data.target_types.protocol import TaskName
from datablame.errors import ModelError
from datablame.models.capabilities import EMBEDDING, GRADIENTS, LAST_LAYER, LINEAR_HEAD, PROJECTOR, REFIT, TRAINING
from datablame.models.default_encoding import make_encoder
from datablame.models.model import Model, Size
from datablame.models.pipeline.parts import LabelTransform, Parts, quietly
from datablame.models.recipe import Recipe, short_recipe
from datablame.models.torch import building, fit_check, initialization
from datablame.models.torch.curvature.last_layer import LastLayer
from datablame.models.torch.gradients import projection
from datablame.models.torch.layers.parameter_layout import state_of
from datablame.models.torch.loading import copying, weights
from datablame.models.torch.network import LOCK, Network
from datablame.models.torch.network_gradients import NetworkGradients
from datablame.models.torch.training.history import NetworkRefitter, Training
from datablame.numerics.arrays import Array
from datablame.remarks import Remark
from datablame.store.cache import Cache


def expectations(
    parts: Parts, known: Expectations, data: Dataset, task: TaskName | None, device: object
) -> Expectations:
    """A module does not say what it predicts, but its outputs on a few rows do."""
    encode = building.encoder(parts)
    inputs = encode(data.train)
    module, sample = building.wrap_with_sample(parts.head, inputs, device)
    with LOCK:
        building.require_usable_cells(module, data.train, inputs, table_name="training")
        building.require_usable_cells(module, data.targets, encode(data.targets), table_name="test")
        with torch.no_grad():
            outputs = module(sample).shape[1]
    if outputs > 1:
        if data.task == "regression" and (data.train.labels % 1).any():
            raise ModelError(f"The network has {outputs} outputs and the label is a number; give one with one output.")
        return replace(known, task="classification", classes=np.arange(outputs))
    if task is None and len(data.classes) == 2:
        return replace(known, task="classification")
    if task == "classification" and len(data.classes) > 2:
        raise ModelError(
            f"The network has one output and there are {len(data.classes)} classes; check the label and the task."
        )
    return replace(known, task=task or "regression")


def bind(parts: Parts, data: Dataset, recipe: Recipe | None, cache: Cache, device: object) -> Network:
    """The user's module as a network on the training rows, under the recipe's weight decay."""
    network = building.build_from_parts(parts, data, cache=cache, device=device)
    decay = 0.0 if recipe is None else recipe.weight_decay * float(data.train.weights.sum())
    return building.with_decay(network, on_weights=decay, on_biases=decay)


def adapt(
    network: Network,
    data: Dataset,
    recipe: Recipe | None,
    checkpoints: Sequence[tuple[dict[str, Array], float]],
    seed: int,
    refit: bool,
) -> Model:
    """With `refit`, the network is trained afresh on these rows."""
    states = [(weights.as_state(tensors, network), rate) for tensors, rate in checkpoints if not refit]
    training = Training(network, recipe, seed, data, states)
    of_refit = []
    if refit:
        if (working := training.working) is not training:
            of_refit.append(Remark.warning("fit", f"The network was trained with {training.refits_described}."))
        network = replace(network, state=working.final.state)
        training = replace(working, network=network, user_recipe=working.recipe)
    last_layer = LastLayer(network, data)

    def check() -> list[Remark]:
        warnings = fit_check.activation_warnings(network)
        return warnings + (of_refit if refit else [fit_check.of_rows(network, data.target_type)])

    def reseeded(other_seed: int, cache: Cache) -> Model:
        return adapt(
            replace(network, cache=cache), data, recipe=training.recipe, checkpoints=(), seed=other_seed, refit=True
        )

    offers: dict[Any, Any] = {
        REFIT: lambda: NetworkRefitter(training),
        EMBEDDING: lambda: last_layer,
        LINEAR_HEAD: last_layer.why_no_head() or "the model is a network",
        LAST_LAYER: last_layer.why_no_head() or once(last_layer.head),
        GRADIENTS: lambda: NetworkGradients(network),
        TRAINING: lambda: training,
        PROJECTOR: projection.offer(network),
    }
    module_class = type(network.module.net)
    return Model(
        name="network" if module_class is nn.Sequential else module_class.__name__,
        loss_name=data.target_type.loss_name,
        predictor=network,
        check=check,
        offers=offers,
        size=Size(parameters=network.layout.size, row_seconds=network.row_seconds, run_seconds=training.seconds()),
        reseeded=reseeded,
        takes_token_ids=network.module.takes_token_ids,
    )


def with_weights_of(net: nn.Module, model: Model) -> nn.Module:
    """A copy of the user's module, in evaluation mode."""
    network, net = model.predictor, copying.copied(net).eval()
    assert isinstance(network, Network)
    for name, tensor in state_of(net).items():
        tensor.copy_(network.state[f"net.{name}"])
    return net


# The network that is trained when a user asks for one: two hidden layers on the default encoding.


def default_recipe(data: Dataset) -> Recipe:
    return replace(short_recipe(len(data.train)), lr=0.01, weight_decay=1e-3)


def default_parts(net: nn.Module, encoder: Any, data: Dataset) -> Parts:
    """The network behind its encoder. A numeric label is standardised, so that one learning rate suits any."""
    standardisation = data.target_type.standardisation(data.train.labels)
    if standardisation is None:
        return Parts((encoder,), net)
    mean, scale = standardisation
    transform = LabelTransform("standard score", lambda y: (y - mean) / scale, lambda z: z * scale + mean)
    return Parts((encoder,), net, transform)


def train_default(data: Dataset, recipe: Recipe, *, seed: int, cache: Cache, device: object) -> tuple[Any, nn.Module]:
    """The fitted encoder and the trained network."""
    with quietly():
        encoder = make_encoder(data.train.features).fit(data.train.features)
        input_width = encoder.transform(data.train.take(np.arange(1)).features).shape[1]
    with initialization.seeded(seed, torch.device("cpu")):
        net = nn.Sequential(
            nn.Linear(input_width, 64),
            nn.ReLU(),
            nn.Linear(64, 32),
            nn.ReLU(),
            nn.Linear(32, max(len(data.classes), 1)),
        )
    network = bind(default_parts(net, encoder, data), data, recipe, cache=cache, device=device)
    trained = Training(network, recipe, seed, data).final
    return encoder, weights.loaded_into(net, trained.state)
