"""Single passes of plain SGD, one row at a time, for several orderings at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.func import grad, vmap

from datablame.models.nets.network import LOCK, Batch, Network
from datablame.models.nets.run import fresh_state
from datablame.numerics.arrays import Array


def losses_along(
    network: Network, orders: Array, seeds: Sequence[int], rates: Array, judged: Batch, labels: Array, every: int = 1
) -> Iterator[Array]:
    """The losses (orderings, judged rows) at the start and after every few rows."""
    thetas = torch.stack([network.layout.join(fresh_state(network, seed)) for seed in seeds])
    inputs, train = network.tensor(judged.inputs), network.train
    steps = network.tensor(rates[:, None] * (train.weights / train.weights.mean())[orders])

    def outputs(theta: Tensor, rows: Tensor) -> Tensor:
        return network.forward(rows, network.layout.tensors(theta))

    def loss(theta: Tensor, row: Tensor, label: Tensor) -> Tensor:
        return network.loss.value(outputs(theta, row[None]), label[None])[0]

    def judge() -> Array:
        with torch.no_grad():
            return network.judged(_each(lambda theta: outputs(theta, inputs), thetas), labels).losses

    yield judge()
    for number, rows in enumerate(orders.T):
        slopes = _each(grad(loss), thetas, network.tensor(train.inputs[rows]), network.tensor(train.labels[rows]))
        thetas = thetas - steps[:, number, None] * slopes
        if (number + 1) % every == 0:
            yield judge()


def best_rate(network: Network, seed: int) -> float:
    """The rate whose single pass leaves the lowest training loss."""
    rows = np.random.default_rng(seed).permutation(len(network.train))[:2000]
    rates, judged = 10.0 ** np.arange(-0.5, -8, -0.5), network.train[rows]
    plain = replace(network, label_transform=None)
    *_, final = losses_along(
        plain, np.tile(rows, (len(rates), 1)), [seed] * len(rates), rates, judged, judged.labels, len(rows)
    )
    # The best rate for one ordering is often near the edge of stability, so the next lower one is taken.
    return float(rates[min(np.nan_to_num(final.mean(axis=1), nan=np.inf).argmin() + 1, len(rates) - 1)])


def _each(function: Callable[..., Tensor], *stacks: Tensor) -> Tensor:
    with LOCK:
        try:
            return vmap(function)(*stacks)
        except RuntimeError:
            return torch.stack([function(*one) for one in zip(*stacks, strict=True)])
