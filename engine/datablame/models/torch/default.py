"""The network that datablame trains when asked for one: two hidden layers on the default encoding."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from datablame.data.rows import Dataset
from datablame.models.pipeline.parts import LabelTransform, Parts
from datablame.models.recipe import Recipe, short_recipe
from datablame.models.torch import adapter, initialization, weights
from datablame.models.torch.training import Training
from datablame.store.cache import Cache

WIDTHS = (64, 32)


def recipe(data: Dataset) -> Recipe:
    return replace(short_recipe(len(data.train)), lr=0.01, weight_decay=1e-3)


def parts(net: nn.Module, encoder: object, data: Dataset) -> Parts:
    """A numeric label is standardised, so that one learning rate suits any."""
    middle, spread = data.train.labels.mean(), data.train.labels.std() or 1.0
    standard = LabelTransform("standard score", lambda y: (y - middle) / spread, lambda z: z * spread + middle)
    return Parts((encoder,), net, standard if data.task == "regression" else None)


def train(encoder: object, data: Dataset, stated: Recipe, seed: int, cache: Cache, device: object) -> nn.Module:
    width = Parts((encoder,), None).transform(data.train.take(np.arange(1)).features).shape[1]
    with initialization.seeded(seed, torch.device("cpu")):
        first, second = WIDTHS
        net = nn.Sequential(
            nn.Linear(width, first),
            nn.ReLU(),
            nn.Linear(first, second),
            nn.ReLU(),
            nn.Linear(second, max(len(data.classes), 1)),
        )
    network = adapter.bind(parts(net, encoder, data), data, stated, cache, device)
    final = Training(network, stated, seed, data.targets).final
    return weights.loaded_into(net, final.state)
