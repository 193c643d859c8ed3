"""The network that datablame trains when asked for one: two hidden layers on the default encoding."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from datablame.data.rows import Dataset
from datablame.models.default_encoding import make_encoder
from datablame.models.pipeline.parts import LabelTransform, Parts, quietly
from datablame.models.recipe import Recipe, short_recipe
from datablame.models.torch import adapter, initialization
from datablame.models.torch.loading import weights
from datablame.models.torch.training.history import Training
from datablame.store.cache import Cache

HIDDEN_WIDTHS = (64, 32)


def default_recipe(data: Dataset) -> Recipe:
    return replace(short_recipe(len(data.train)), lr=0.01, weight_decay=1e-3)


def parts(net: nn.Module, encoder: Any, data: Dataset) -> Parts:
    """The network behind its encoder. A numeric label is standardised, so that one learning rate suits any."""
    standardisation = data.target_type.standardisation(data.train.labels)
    if standardisation is None:
        return Parts((encoder,), net)
    mean, scale = standardisation
    transform = LabelTransform("standard score", lambda y: (y - mean) / scale, lambda z: z * scale + mean)
    return Parts((encoder,), net, transform)


def train(data: Dataset, recipe: Recipe, *, seed: int, cache: Cache, device: object) -> tuple[Any, nn.Module]:
    """The fitted encoder and the trained network."""
    with quietly():
        encoder = make_encoder(data.train.features).fit(data.train.features)
        input_width = encoder.transform(data.train.take(np.arange(1)).features).shape[1]
    first_width, second_width = HIDDEN_WIDTHS
    with initialization.seeded(seed, torch.device("cpu")):
        net = nn.Sequential(
            nn.Linear(input_width, first_width),
            nn.ReLU(),
            nn.Linear(first_width, second_width),
            nn.ReLU(),
            nn.Linear(second_width, max(len(data.classes), 1)),
        )
    network = adapter.bind(parts(net, encoder, data), data, recipe, cache=cache, device=device)
    trained = Training(network, recipe, seed, data.targets).final
    return encoder, weights.loaded_into(net, trained.state)
