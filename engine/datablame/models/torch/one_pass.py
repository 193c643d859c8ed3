"""Single passes of SGD, one row at a time, for several orderings at once.

A pass credits each row with what its step gains. While predictions are still far too low, a label that is too high
gains most, so a pass over numbers has to reach the model's fit early for its credits to mean anything.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.func import grad, vmap

from datablame.models.pipeline.parts import quietly
from datablame.models.torch.inverses import Inverse
from datablame.models.torch.network import LOCK, Batch, Network
from datablame.models.torch.run import fresh_state
from datablame.numerics.arrays import Array

_TRIAL_ROWS = 2000
_TRIAL_PASSES = 5


@dataclass(frozen=True, eq=False)
class Plain:
    """Steps at a fixed rate from fresh weights."""

    network: Network
    rates: float | Array
    """One for all orderings, or one for each."""
    centred: bool = False
    """Whether the last bias is moved so that the first predictions have the labels' mean."""

    def start(self, seed: int) -> Tensor:
        theta = self.network.layout.join(fresh_state(self.network, seed))
        return _centred(self.network, theta) if self.centred else theta

    def moves(self, gradients: Tensor, rows: Array, seen: int) -> Tensor:
        """What to take from each ordering's parameters, given its row's weighted gradient."""
        return self.network.tensor(np.reshape(self.rates, (-1, 1))) * gradients


@dataclass(frozen=True, eq=False)
class Whitened:
    """Steps for linear least squares from the labels' mean, whatever the columns' offsets and scales.

    The step on the t-th of n rows is H⁻¹ g / (h + √t / 4n), with H the whole curvature and h the row's leverage. The
    first steps nearly fit their row, none overshoots it, and later ones shrink so that noise averages out.
    """

    network: Network

    @cached_property
    def _inverse(self) -> Inverse:
        return Inverse(self.network, stated_solver=None, stated_damping=None, iterations=0, seed=0)

    @cached_property
    def _leverages(self) -> Array:
        return np.asarray(2 * self.network.train.weights * self._inverse.own("margin", "margin"))

    def start(self, seed: int) -> Tensor:
        return _centred(self.network, torch.zeros_like(self.network.theta))

    def moves(self, gradients: Tensor, rows: Array, seen: int) -> Tensor:
        train = self.network.train
        rates = train.weights.mean() / (self._leverages[rows] + np.sqrt(seen + 1) / (4 * len(train)))
        return self.network.tensor(rates[:, None]) * self._inverse.solve(gradients)


Steps = Plain | Whitened


def losses_along(
    steps: Steps, orders: Array, seeds: Sequence[int], judged: Batch, labels: Array, *, every: int = 1
) -> Iterator[Array]:
    """The losses (orderings, judged rows) at the start and after every few rows."""
    network = steps.network
    thetas = torch.stack([steps.start(seed) for seed in seeds])
    inputs, train = network.tensor(judged.inputs[:]), network.train
    weights = network.tensor((train.weights / train.weights.mean())[orders])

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
        thetas = thetas - steps.moves(weights[:, number, None] * slopes, rows, number)
        if (number + 1) % every == 0:
            yield judge()


def best_rate(network: Network, seed: int) -> float:
    """The rate whose single pass leaves the lowest training loss."""
    rows = np.random.default_rng(seed).permutation(len(network.train))[:_TRIAL_ROWS]
    rates, judged = 10.0 ** np.arange(-0.5, -8, -0.5), network.train[rows]
    steps = Plain(replace(network, label_transform=None), rates, centred=network.loss.kind == "squared")
    orders = np.tile(rows, (len(rates), 1))
    *_, final = losses_along(steps, orders, [seed] * len(rates), judged, judged.labels, every=len(rows))
    # The best rate for one ordering is often near the edge of stability, so the next lower one is taken.
    return float(rates[min(np.nan_to_num(final.mean(axis=1), nan=np.inf).argmin() + 1, len(rates) - 1)])


def progress_by_quarter(steps: Plain, seed: int) -> float:
    """The share of the way from the start's training loss to the model's that a quarter of a pass goes."""
    network, random = replace(steps.network, label_transform=None), np.random.default_rng(seed)
    count = len(network.train)
    judged = network.train[random.permutation(count)[:_TRIAL_ROWS]]
    orders = np.stack([random.permutation(count)[: -(-count // 4)] for _ in range(_TRIAL_PASSES)])
    along = losses_along(
        replace(steps, network=network), orders, range(_TRIAL_PASSES), judged, judged.labels, every=orders.shape[1]
    )
    start, reached = (np.median(losses.mean(axis=1)) for losses in along)
    fitted = network.judged(network.outputs(judged), judged.labels).losses.mean()
    return float((start - reached) / (start - fitted)) if start > fitted else 1.0


def _centred(network: Network, theta: Tensor) -> Tensor:
    """These parameters with the output's bias moved by the mean residual, if the output has a bias."""
    tensors, rows = network.layout.tensors(theta), network.train[:: -(-len(network.train) // _TRIAL_ROWS)]
    biases = [name for name, tensor in tensors.items() if name.endswith("bias") and tensor.numel() == 1]
    if not biases or not rows.weights.any():
        return theta
    outputs = replace(network, state={**network.state, **tensors}).outputs(rows)[:, 0].cpu().numpy()
    residual = float(np.average(rows.labels - outputs, weights=rows.weights))
    return network.layout.join(tensors | {biases[-1]: tensors[biases[-1]] + residual})


def _each(function: Callable[..., Tensor], *stacks: Tensor) -> Tensor:
    with LOCK, quietly():  # vmap remarks on each operation that it has no batched form of.
        try:
            return vmap(function)(*stacks)
        except RuntimeError:
            return torch.stack([function(*one) for one in zip(*stacks, strict=True)])
