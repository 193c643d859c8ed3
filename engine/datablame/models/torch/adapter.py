"""Putting a PyTorch network's capabilities together."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache as once
from typing import Any

import numpy as np
import torch
from torch import nn

from datablame.data.row_sources import ArraySource, as_row_source
from datablame.data.rows import Dataset, Expectations
from datablame.data.target_types.protocol import TaskName
from datablame.errors import ModelError
from datablame.models.capabilities import EMBEDDING, GRADIENTS, LAST_LAYER, LINEAR_HEAD, REFIT, TRAINING, Model, Size
from datablame.models.linear.head import fitted_labels
from datablame.models.pipeline.parts import Parts
from datablame.models.recipe import Recipe
from datablame.models.torch import binding, checking, weights
from datablame.models.torch.gradients import NetworkGradients
from datablame.models.torch.last_layer import LastLayer
from datablame.models.torch.network import LOCK, EncodedRows, Network
from datablame.models.torch.refitting import NetRefit
from datablame.models.torch.training import Training
from datablame.numerics.arrays import Array
from datablame.store.cache import Cache

_CHECKED_ROWS = 1000


def expectations(
    parts: Parts, known: Expectations, data: Dataset, task: TaskName | None, device: object
) -> Expectations:
    """A module does not say what it predicts, but its outputs on a few rows do."""
    encode, has_pictures = binding.encoding(parts.steps), "picture" in data.media.values()
    inputs = encode(data.train.take(np.arange(min(3, len(data.train)))) if has_pictures else data.train)
    module, sample = binding.prepared(parts.head, inputs, device)
    with LOCK:
        if not has_pictures:
            checking.require_usable_cells(module, data.train, inputs, "training")
            checking.require_usable_cells(module, data.targets, encode(data.targets), "test")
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
    encode, train = binding.encoding(parts.steps), data.train
    rows = EncodedRows(as_row_source(encode(train)), fitted_labels(parts, train), train.weights)
    network = binding.bind(
        parts.head, encode, rows, data.task == "classification", cache, device, parts.label_transform
    )
    decay = 0.0 if recipe is None else recipe.weight_decay * float(train.weights.sum())
    return binding.with_decay(network, decay, decay)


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
    training = Training(
        network, recipe, seed, data.targets.take(np.arange(min(_CHECKED_ROWS, len(data.targets)))), states
    )
    if refit:
        network = replace(network, state=training.final.state)
        training = replace(training, network=network, user_recipe=training.recipe)
    last = LastLayer(network, data)

    def check() -> list[str]:
        last.embed(data.train)  # Pages ask for the last layer's cost, so its features should be at hand.
        return _ending_warnings(network) + ([] if refit else _check(network))

    offers: dict[Any, Any] = {
        REFIT: lambda: NetRefit(training),
        EMBEDDING: lambda: last,
        LINEAR_HEAD: "the model is a network",
        LAST_LAYER: last.why_no_head() or once(last.head),
        GRADIENTS: lambda: NetworkGradients(network),
        TRAINING: lambda: training,
    }
    size = Size(network.layout.size, network.layout.cells_per_row, network.pass_seconds(1e6) / 1e6, training.seconds())
    name = "network" if type(network.module.net) is nn.Sequential else type(network.module.net).__name__

    def reseeded(other: int, within: Cache) -> Model:
        return adapt(replace(network, cache=within), data, training.recipe, (), other, refit=True)

    return Model(
        name, "log loss" if data.task == "classification" else "squared error", network, check, offers, size, reseeded
    )


def _ending_warnings(network: Network) -> list[str]:
    ending = network.module.ending
    if ending.returns == "a sigmoid for each class":
        return [
            "The network ends in a sigmoid for each class. Its classes are kept, but its probabilities and loss are "
            "taken from a softmax of the same logits."
        ]
    if ending.returns == "logits" or ending.squash is not None:
        return []
    logits = network.outputs(network.train)
    losses = network.loss.value(logits, network.tensor(network.train.labels))
    limits = torch.finfo(logits.dtype)
    worst = -np.log(limits.eps if logits.shape[1] == 1 else limits.tiny)
    if not (lost := int((losses > worst - 1).sum())):
        return []
    return [
        f"The network gives the labels of {lost:,} training rows a probability that rounds to 0, so these confident "
        "mistakes have no gradient and score 0; give a network that returns logits."
    ]


def _check(network: Network) -> list[str]:
    """A network has no optimum to be near, so only a plain misfit can be seen."""
    count = int(np.clip(2e7 // np.prod(network.train.inputs.shape[1:]), 20, _CHECKED_ROWS))
    rows = network.train[np.unique(np.linspace(0, len(network.train) - 1, count).astype(np.intp))]
    x = rows.inputs.read(slice(None)).astype(float)

    def loss(inputs: Array) -> float:
        outputs = network.outputs(replace(rows, inputs=ArraySource(inputs)))
        return float(network.loss.value(outputs, network.tensor(rows.labels)).mean())

    shares = np.unique(rows.labels, return_counts=True)[1] / len(rows)
    constant = float(rows.labels.var() if network.loss.kind == "squared" else -shares @ np.log(shares))
    given, opening = loss(x), "The network does not look trained on these rows, so the scores may name the wrong ones: "
    if network.module.input_dtype.is_floating_point and np.abs(x).max() > 10:
        scaled = [(x - x.mean(axis=0)) / np.where(x.std(axis=0) > 0, x.std(axis=0), 1), x / np.abs(x).max()]
        if min(map(loss, scaled)) < 0.8 * min(given, constant):
            return [
                opening
                + (
                    "it seems to expect scaled features; scale them as in training, or give the fitted scaler as the "
                    "preprocessor."
                )
            ]
    if given >= constant:
        return [
            opening
            + (
                "it fits them no better than a constant does; check the features' order, size and scale, the "
                "activation, "
                "and the order of the classes."
            )
        ]
    return []
