"""One reproducible training run, whose steps can be visited in order or in reverse.

Nothing but its start is stored. Every step, dropout included, follows from the seed, so going backwards replays
stretches of the run from as many states as the memory budget holds.
"""

import copy
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from datablame.data.row_sources import spread_positions
from datablame.models.recipe import Recipe
from datablame.models.torch.gradients.gradient_dots import Step
from datablame.models.torch.initialization import fresh_state, seeded
from datablame.models.torch.layers.parameter_layout import State
from datablame.models.torch.network import Network, differentiating, pull_back, twice_differentiable
from datablame.numerics.arrays import Array
from datablame.numerics.row_gradients import RowGradients
from datablame.progress import track

Moments = tuple[Tensor, ...]


class Optimizer(Protocol):
    @property
    def moment_count(self) -> int:
        """How many running averages it holds for each parameter."""

    def step(self, moments: Moments, gradient: Tensor, step: int) -> tuple[Tensor, Moments]:
        """The change of the parameters at this step, counted from 0, and the new moments."""

    def pull_back(
        self, wrt_change: Tensor, wrt_moments: Moments, *, after: Moments, gradient: Tensor, step: int
    ) -> tuple[Tensor, Moments]:
        """From derivatives in the step's change and new moments, those in its gradient and old moments."""


@dataclass(frozen=True)
class Sgd:
    lr: float
    momentum: float
    moment_count = 1

    def step(self, moments: Moments, gradient: Tensor, step: int) -> tuple[Tensor, Moments]:
        velocity = gradient.add(moments[0], alpha=self.momentum)
        return -self.lr * velocity, (velocity,)

    def pull_back(
        self, wrt_change: Tensor, wrt_moments: Moments, *, after: Moments, gradient: Tensor, step: int
    ) -> tuple[Tensor, Moments]:
        wrt_velocity = wrt_moments[0].add(wrt_change, alpha=-self.lr)
        return wrt_velocity, (self.momentum * wrt_velocity,)


@dataclass(frozen=True)
class Adam:
    lr: float
    moment_count = 2
    beta1 = 0.9
    beta2 = 0.999
    epsilon = 1e-8

    def step(self, moments: Moments, gradient: Tensor, step: int) -> tuple[Tensor, Moments]:
        mean = moments[0].lerp(gradient, 1 - self.beta1)
        square = moments[1].lerp(gradient**2, 1 - self.beta2)
        rate, root = self._rate_and_root(square, step)
        return -rate * mean / (root + self.epsilon), (mean, square)

    def pull_back(
        self, wrt_change: Tensor, wrt_moments: Moments, *, after: Moments, gradient: Tensor, step: int
    ) -> tuple[Tensor, Moments]:
        mean, square = after
        rate, root = self._rate_and_root(square, step)
        root_slope = (root / (2 * square)).nan_to_num(0, 0)  # A parameter that has had no gradient stays put.
        wrt_mean = wrt_moments[0] - wrt_change * (rate / (root + self.epsilon))
        wrt_square = wrt_moments[1] + wrt_change * (rate * mean / (root + self.epsilon) ** 2 * root_slope)
        wrt_gradient = (1 - self.beta1) * wrt_mean + 2 * (1 - self.beta2) * gradient * wrt_square
        return wrt_gradient, (self.beta1 * wrt_mean, self.beta2 * wrt_square)

    def _rate_and_root(self, square: Tensor, step: int) -> tuple[float, Tensor]:
        return self.lr / (1 - self.beta1 ** (step + 1)), (square / (1 - self.beta2 ** (step + 1))).sqrt()


MEMORY_BYTES = 512_000_000
"""The most that going backwards keeps of the run."""
_PROBED_ROWS, _MOST_SHIFT = 64, 2.0
"""Beyond its own noise, training mode moves a network's outputs by less than so many times their spread."""


@dataclass(frozen=True, eq=False)
class TrainingState:
    """The state of training before this step, counted from 0."""

    step: int
    theta: Tensor
    moments: Moments
    buffers: State
    loss: float = math.nan
    """Of the step that led here."""


class Run:
    def __init__(self, network: Network, recipe: Recipe, seed: int, row_counts: Array | None = None) -> None:
        """`row_counts` says how often each training row is used in an epoch. It may be a mask."""
        self.network = network
        self.recipe = recipe
        self.seed = seed
        self.batches = _batches(len(network.train), recipe, seed=seed, row_counts=row_counts)
        self.optimizer: Optimizer = Adam(recipe.lr) if recipe.optimizer == "adam" else Sgd(recipe.lr, recipe.momentum)
        self.weights = network.train.weights / network.train.weights.mean()
        self.decay = network.penalty / float(network.train.weights.sum())

    @cached_property
    def start(self) -> TrainingState:
        tensors = fresh_state(self.network, self.seed)
        theta = self.network.layout.join(tensors)
        buffers = {name: tensors[name] for name, _ in self.network.module.named_buffers()}
        return TrainingState(
            step=0, theta=theta, moments=(torch.zeros_like(theta),) * self.optimizer.moment_count, buffers=buffers
        )

    @cached_property
    def _training_module(self) -> nn.Module:
        """All in training mode, unless its own code then returns something else, such as logits or its features."""
        network = self.network
        with seeded(self.seed, network.like.device), torch.no_grad():
            module = copy.deepcopy(network.module)
            batch = network.batch(network.train, spread_positions(len(network.train), _PROBED_ROWS))
            expected = module(batch)
            with suppress(Exception):  # The user's own code runs here.
                outputs, again = map(copy.deepcopy(module).train(), (batch, batch))
                allowed = _MOST_SHIFT * (expected - expected.mean(0)).norm() + (outputs - again).norm()
                if outputs.shape == expected.shape and (outputs - expected).norm() <= allowed:
                    return module.train()
        for part in module.modules():  # Then only PyTorch's own layers are, and those derived from them.
            part.training = any(kind.__module__.startswith("torch.nn.") for kind in type(part).__mro__[:-2])
        return module

    def network_at(self, state: TrainingState) -> Network:
        return replace(
            self.network, state={**self.network.state, **self.network.layout.tensors(state.theta), **state.buffers}
        )

    def batch_loss(self, state: TrainingState, theta: Tensor, shares: Tensor | float = 1.0) -> tuple[Tensor, State]:
        """The step's mean loss with each row's weight times `shares`, and the buffers that it leaves."""
        network = self.network
        rows = self.batches[state.step]
        buffers = {name: tensor.clone() for name, tensor in state.buffers.items()}
        # Batch normalisation cannot train on a single row.
        module = network.module if len(rows) == 1 and buffers else self._training_module
        with seeded(self.seed * 1_000_003 + state.step, theta.device):
            tensors = {**network.state, **network.layout.tensors(theta), **buffers}
            outputs = functional_call(module, tensors, (network.batch(network.train, rows),))
        losses = network.loss.value(outputs, network.tensor(network.train.labels[rows]))
        return (losses * shares * network.tensor(self.weights[rows])).mean(), buffers

    def gradient(self, state: TrainingState) -> tuple[Tensor, Tensor, State]:
        """The step's gradient, weight decay included, with its loss and buffers."""
        with differentiating():
            theta = state.theta.detach().requires_grad_()
            loss, buffers = self.batch_loss(state, theta)
            return torch.autograd.grad(loss, theta)[0].addcmul_(self.decay, state.theta), loss, buffers

    def row_gradients(self, state: TrainingState) -> RowGradients:
        """Each row's part of the step's gradient, taken with dropout and batch statistics off."""
        rows = self.batches[state.step]
        batch = replace(self.network.train[rows], weights=self.weights[rows] / len(rows))
        return self.network_at(state).gradients(batch, "objective")

    def advance(self, state: TrainingState) -> TrainingState:
        gradient, loss, buffers = self.gradient(state)
        change, moments = self.optimizer.step(state.moments, gradient, state.step)
        return TrainingState(
            step=state.step + 1, theta=change.add_(state.theta), moments=moments, buffers=buffers, loss=loss.item()
        )

    def forwards(
        self, state: TrainingState | None = None, stop: int | None = None
    ) -> Iterator[tuple[TrainingState, TrainingState]]:
        """Each step as the states before and after it."""
        state, stop = state or self.start, stop or len(self.batches)
        while state.step < stop:
            after = self.advance(state)
            yield state, after
            state = after

    def backwards(self) -> Iterator[tuple[TrainingState, TrainingState]]:
        """The steps of `forwards`, from the last to the first."""
        state_bytes = self.start.theta.nbytes * (1 + self.optimizer.moment_count)
        return self._backwards(self.start, len(self.batches), capacity=MEMORY_BYTES // state_bytes)

    def _backwards(
        self, state: TrainingState, stop: int, capacity: int
    ) -> Iterator[tuple[TrainingState, TrainingState]]:
        if stop - state.step <= max(capacity, 1):
            steps = list(self.forwards(state, stop))
            while steps:
                yield steps.pop()
            return
        middle = state
        while middle.step < (state.step + stop) // 2:
            middle = self.advance(middle)
        yield from self._backwards(middle, stop, capacity - 1)
        yield from self._backwards(state, middle.step, capacity)


def _batches(count: int, recipe: Recipe, *, seed: int, row_counts: Array | None) -> list[Array]:
    """The positions of each step's rows.

    A subset meets its rows in the order that all rows would, so leaving one out changes little else.
    """
    random = np.random.default_rng(seed)
    schedule = []
    for _ in range(recipe.epochs):
        order = random.permutation(count)
        if row_counts is not None:
            order = np.repeat(order, row_counts[order].astype(np.intp))
        schedule += [order[start : start + recipe.batch_size] for start in range(0, len(order), recipe.batch_size)]
    return schedule


# Derivatives through a whole training run, taken backwards from its end.


_STAGE = "Replaying the training run backwards"


def exact_hypergradients(run: Run, wrt_end: Tensor) -> Tensor:
    """From derivatives in the final parameters (k, P), minus those in each row's weight (k, rows)."""
    wrt_theta = wrt_end.clone()
    wrt_moments: tuple[Tensor, ...] = (torch.zeros_like(wrt_end),) * run.optimizer.moment_count
    scores = wrt_end.new_zeros((len(wrt_end), len(run.network.train)))
    for before, after in track(run.backwards(), _STAGE, total=len(run.batches)):
        rows = run.batches[before.step]
        with twice_differentiable():
            theta = before.theta.detach().requires_grad_()
            shares = wrt_end.new_ones(len(rows), requires_grad=True)
            gradient = torch.autograd.grad(run.batch_loss(before, theta, shares)[0], theta, create_graph=True)[0]
            step_gradient = gradient.detach().addcmul(run.decay, before.theta)
            wrt_gradient, wrt_moments = run.optimizer.pull_back(
                wrt_theta, wrt_moments, after=after.moments, gradient=step_gradient, step=before.step
            )
            curved, wrt_shares = pull_back(gradient, [theta, shares], wrt_gradient)
        wrt_theta.add_(curved).addcmul_(run.decay, wrt_gradient)
        scores[:, run.network.tensor(rows)] -= wrt_shares
    return scores


def hessian_free_steps(run: Run, final: Network) -> Iterator[Step]:
    """Without the Hessian each parameter is independent of the others, so one sweep of weights serves every target."""
    wrt_theta = torch.ones_like(final.theta)
    wrt_moments: tuple[Tensor, ...] = (torch.zeros_like(wrt_theta),) * run.optimizer.moment_count
    for before, after in track(run.backwards(), _STAGE, total=len(run.batches)):
        gradients = run.row_gradients(before)
        # The derivative of SGD's step does not use the gradient.
        step_gradient = run.gradient(before)[0] if run.recipe.optimizer == "adam" else wrt_theta
        wrt_gradient, wrt_moments = run.optimizer.pull_back(
            wrt_theta, wrt_moments, after=after.moments, gradient=step_gradient, step=before.step
        )
        wrt_theta = wrt_theta.addcmul(run.decay, wrt_gradient)
        yield Step(positions=run.batches[before.step], gradients=gradients, target_network=final, metric=-wrt_gradient)
