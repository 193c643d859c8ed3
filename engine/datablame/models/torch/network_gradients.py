"""A network as the `Gradients` capability, and the single passes of SGD that it offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.func import vmap

from datablame.data.rows import Rows
from datablame.models.pipeline.parts import quietly
from datablame.models.torch.curvature.inverse_curvature import InverseCurvature
from datablame.models.torch.initialization import fresh_state
from datablame.models.torch.network import LOCK, EncodedRows, Network, differentiating
from datablame.models.torch.tasks import Batch, index_batch
from datablame.numerics.arrays import Array

# Single passes of SGD, one row at a time, for several orderings at once.
# A pass credits each row with what its step gains. While predictions are still far too low, a label that is too high
# gains most, so a pass over numbers has to reach the model's fit early for its credits to mean anything.

_SAMPLE_ROWS, _SAMPLE_PASSES = 2000, 5
"""Enough to tell which rate learns, and how fast, at a small part of the cost of the real passes."""


@dataclass(frozen=True, eq=False)
class _Pass(ABC):
    network: Network

    @abstractmethod
    def start(self, seed: int) -> Tensor:
        """The parameters before the first step."""

    @abstractmethod
    def steps(self, gradients: Tensor, rows: Array, seen: int) -> Tensor:
        """What to take from each ordering's parameters, given its row's weighted gradient."""

    def losses_along(self, orders: Array, seeds: Sequence[int], rows: Rows) -> Iterator[Array]:
        return self.losses_every(1, orders, seeds, rows=self.network.encoded(rows), labels=rows.labels)

    def losses_every(
        self, interval: int, orders: Array, seeds: Sequence[int], *, rows: EncodedRows, labels: Array
    ) -> Iterator[Array]:
        """The losses (orderings, rows) at the start and after every `interval` steps."""
        network = self.network
        train = network.train
        thetas = torch.stack([self.start(seed) for seed in seeds])
        evaluation_batch = network.batch(rows)
        weights = network.tensor((train.weights / train.weights.mean())[orders])

        def outputs(theta: Tensor, batch: Batch) -> Tensor:
            return network.forward(batch, network.layout.tensors(theta))

        def loss(theta: Tensor, row: Batch, label: Tensor) -> Tensor:
            return network.loss.value(outputs(theta, index_batch(row, None)), label[None])[0]

        def evaluate() -> Array:
            with torch.no_grad():
                by_ordering = _for_each_ordering(lambda theta: outputs(theta, evaluation_batch), thetas)
                return network.as_predictions(by_ordering, labels).losses

        yield evaluate()
        for number, positions in enumerate(orders.T):
            batch, own_labels = network.batch(train, positions), network.tensor(train.labels[positions])
            with differentiating():
                total = _for_each_ordering(loss, thetas.requires_grad_(), batch, own_labels).sum()
                gradients, thetas = torch.autograd.grad(total, thetas)[0], thetas.detach()
            thetas = thetas - self.steps(weights[:, number, None] * gradients, positions, number)
            if (number + 1) % interval == 0:
                yield evaluate()

    def progress_by_quarter(self, seed: int) -> float:
        network = replace(self.network, label_transform=None)
        random = np.random.default_rng(seed)
        count = len(network.train)
        rows = network.train[random.permutation(count)[:_SAMPLE_ROWS]]
        quarter = math.ceil(count / 4)
        orders = np.stack([random.permutation(count)[:quarter] for _ in range(_SAMPLE_PASSES)])
        along = replace(self, network=network).losses_every(
            quarter, orders, range(_SAMPLE_PASSES), rows=rows, labels=rows.labels
        )
        start, reached = (np.median(losses.mean(axis=1)) for losses in along)
        fitted = network.as_predictions(network.outputs(rows), rows.labels).losses.mean()
        return float((start - reached) / (start - fitted)) if start > fitted else 1.0


@dataclass(frozen=True, eq=False)
class SgdPass(_Pass):
    """Steps at a fixed rate from fresh weights."""

    rates: float | Array
    """One for all orderings, or one for each."""
    centred: bool = False
    """Whether the last bias is moved so that the first predictions have the labels' mean."""

    def start(self, seed: int) -> Tensor:
        theta = self.network.layout.join(fresh_state(self.network, seed))
        return _centred(self.network, theta) if self.centred else theta

    def steps(self, gradients: Tensor, rows: Array, seen: int) -> Tensor:
        return self.network.tensor(np.reshape(self.rates, (-1, 1))) * gradients


@dataclass(frozen=True, eq=False)
class WhitenedPass(_Pass):
    """Steps for linear least squares from the labels' mean, whatever the columns' offsets and scales.

    The step on the t-th of n rows is H⁻¹ g / (h + √t / 4n), with H the whole curvature and h the row's leverage. The
    first steps nearly fit their row, none overshoots it, and later ones shrink so that noise averages out.
    """

    @cached_property
    def _inverse(self) -> InverseCurvature:
        return InverseCurvature(self.network, seed=0)

    @cached_property
    def _leverages(self) -> Array:
        return np.asarray(
            2 * self.network.train.weights * self._inverse.self_dots(of_targets="margin", of_rows="margin")
        )

    def start(self, seed: int) -> Tensor:
        return _centred(self.network, torch.zeros_like(self.network.theta))

    def steps(self, gradients: Tensor, rows: Array, seen: int) -> Tensor:
        train = self.network.train
        rates = train.weights.mean() / (self._leverages[rows] + np.sqrt(seen + 1) / (4 * len(train)))
        return self.network.tensor(rates[:, None]) * self._inverse.solve(gradients)


def _best_rate(network: Network, seed: int) -> float:
    """The rate whose single pass leaves the lowest training loss."""
    positions = np.random.default_rng(seed).permutation(len(network.train))[:_SAMPLE_ROWS]
    rows = network.train[positions]
    rates = 10.0 ** np.arange(-0.5, -8, -0.5)
    sgd = SgdPass(replace(network, label_transform=None), rates, centred=network.has_squared_loss)
    orders = np.tile(positions, (len(rates), 1))
    *_, final = sgd.losses_every(len(rows), orders, [seed] * len(rates), rows=rows, labels=rows.labels)
    best = np.nan_to_num(final.mean(axis=1), nan=np.inf).argmin()
    # The best rate for one ordering is often near the edge of stability, so the next lower one is taken.
    return float(rates[min(best + 1, len(rates) - 1)])


def _centred(network: Network, theta: Tensor) -> Tensor:
    """These parameters with the output's bias moved by the mean residual, if the output has a bias."""
    tensors = network.layout.tensors(theta)
    rows = network.train[:: math.ceil(len(network.train) / _SAMPLE_ROWS)]
    biases = [name for name, tensor in tensors.items() if name.endswith("bias") and tensor.numel() == 1]
    if not biases or not rows.weights.any():
        return theta
    outputs = replace(network, state={**network.state, **tensors}).outputs(rows)[:, 0].cpu().numpy()
    residual = float(np.average(rows.labels - outputs, weights=rows.weights))
    return network.layout.join(tensors | {biases[-1]: tensors[biases[-1]] + residual})


def _for_each_ordering(function: Callable[..., Tensor], thetas: Tensor, *batches: Batch) -> Tensor:
    with LOCK, quietly():  # vmap remarks on each operation that it has no batched form of.
        try:
            return vmap(function)(thetas, *batches)
        except RuntimeError:
            results = [
                function(theta, *(index_batch(batch, ordering) for batch in batches))
                for ordering, theta in enumerate(thetas)
            ]
            return torch.stack(results)


@dataclass(frozen=True, eq=False)
class NetworkGradients:
    network: Network

    @property
    def is_convex(self) -> bool:
        return self.network.is_convex

    @property
    def has_squared_loss(self) -> bool:
        return self.network.has_squared_loss

    def only(self, layers: str | None) -> "NetworkGradients":
        return NetworkGradients(self.network.only(layers))

    def inverse_curvature(
        self, *, seed: int, damping: float | None = None, solver: str | None = None, iterations: int = 0
    ) -> InverseCurvature:
        return InverseCurvature(self.network, seed, user_solver=solver, user_damping=damping, iterations=iterations)

    def margin_errors(self, temperature: float) -> Array:
        network = self.network
        labels = network.tensor(network.train.labels)
        errors = network.loss.margin_error(network.outputs(network.train), labels, temperature)
        return np.asarray(errors.cpu().numpy() * network.train.weights)

    def sgd_pass(self, rate: float, *, centred: bool = False) -> SgdPass:
        return SgdPass(self.network, rate, centred)

    def whitened_pass(self) -> WhitenedPass:
        return WhitenedPass(self.network)

    def best_pass_rate(self, seed: int) -> float:
        return _best_rate(self.network, seed)
