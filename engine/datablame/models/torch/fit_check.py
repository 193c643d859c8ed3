"""Warnings about a network that can be explained, but whose scores may mislead."""

import math
from dataclasses import replace

import numpy as np
import torch

from datablame.data.row_sources import ArraySource, spread_positions
from datablame.data.target_types.protocol import TargetType
from datablame.models.torch.network import Network
from datablame.numerics.arrays import Array

_CHECKED_CELLS = 20_000_000
_LEAST_ROWS = 20
_MOST_ROWS = 1000

_MISFIT = "The network does not look trained on these rows, so the scores may name the wrong ones"


def activation_warnings(network: Network) -> list[str]:
    """A warning if the logits that are read from the network do not give all of its probabilities."""
    activation = network.module.activation
    if activation.returns == "a sigmoid for each class":
        return [
            "The network ends in a sigmoid for each class. Its classes are kept, but its probabilities and loss are "
            "taken from a softmax of the same logits."
        ]
    if activation.returns == "logits" or activation.function_name is not None:
        return []
    logits = network.outputs(network.train)
    losses = network.loss.value(logits, network.tensor(network.train.labels))
    limits = torch.finfo(logits.dtype)
    largest_loss = -np.log(limits.eps if logits.shape[1] == 1 else limits.tiny)
    saturated_count = int((losses > largest_loss - 1).sum())
    if not saturated_count:
        return []
    return [
        f"The network gives the labels of {saturated_count:,} training rows a probability that rounds to 0, so these "
        "confident mistakes have no gradient and score 0; give a network that returns logits."
    ]


def misfit_warnings(network: Network, target_type: TargetType) -> list[str]:
    """A warning if the network plainly misfits a sample of its rows. It has no optimum that could be checked."""
    cells_per_row = math.prod(network.train.inputs.shape[1:])
    count = int(np.clip(_CHECKED_CELLS // cells_per_row, _LEAST_ROWS, _MOST_ROWS))
    rows = network.train[spread_positions(len(network.train), count)]
    inputs = rows.inputs.read(slice(None)).astype(float)

    def mean_loss(values: Array) -> float:
        outputs = network.outputs(replace(rows, inputs=ArraySource(values)))
        return float(network.loss.value(outputs, network.tensor(rows.labels)).mean())

    loss = mean_loss(inputs)
    constant_loss = float(target_type.baseline(rows.labels, np.ones(len(rows)), rows.labels).losses.mean())
    largest_input = np.abs(inputs).max()
    if network.module.input_dtype.is_floating_point and largest_input > 10:
        spread = inputs.std(axis=0)
        standardised = (inputs - inputs.mean(axis=0)) / np.where(spread > 0, spread, 1)
        scaled_loss = min(mean_loss(standardised), mean_loss(inputs / largest_input))
        if scaled_loss < 0.8 * min(loss, constant_loss):
            return [
                f"{_MISFIT}: it seems to expect scaled features; scale them as in training, or give the fitted scaler "
                "as the preprocessor."
            ]
    if loss >= constant_loss:
        return [
            f"{_MISFIT}: it fits them no better than a constant does; check the features' order, size and scale, the "
            "activation, and the order of the classes."
        ]
    return []
