"""One reproducible training run, which can be walked forwards and backwards.

Nothing but its start is stored. Every step, dropout included, follows from the seed, so a walk backwards replays
stretches of the run from as many points as the memory budget holds.
"""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.utils import parametrize

from datablame.models.recipe import Recipe
from datablame.models.torch.layout import State
from datablame.models.torch.network import LOCK, Network
from datablame.numerics.arrays import Array
from datablame.numerics.optimizers import Adam, Moments, Optimizer, Sgd
from datablame.numerics.row_gradients import RowGradients

MEMORY_BYTES = 512_000_000
"""The most that a walk backwards keeps of the run."""


@dataclass(frozen=True, eq=False)
class Point:
    """The state of training before step `number`."""

    number: int
    theta: Tensor
    moments: Moments
    buffers: State
    loss: float = math.nan
    """Of the step that led here."""


class Run:
    def __init__(self, network: Network, recipe: Recipe, seed: int, kept: Array | None = None) -> None:
        """`kept` masks the rows to train on, or counts how often each is used."""
        self.network = network
        self.recipe = recipe
        self.seed = seed
        self.batches = _batches(len(network.train), recipe, seed=seed, kept=kept)
        self.optimizer: Optimizer = Adam(recipe.lr) if recipe.optimizer == "adam" else Sgd(recipe.lr, recipe.momentum)
        self.weights = network.train.weights / network.train.weights.mean()
        self.decay = network.penalty / float(network.train.weights.sum())

    @cached_property
    def start(self) -> Point:
        state = fresh_state(self.network, self.seed)
        theta = self.network.layout.join(state)
        buffers = {name: state[name] for name, _ in self.network.module.named_buffers()}
        return Point(
            number=0, theta=theta, moments=(torch.zeros_like(theta),) * self.optimizer.moments, buffers=buffers
        )

    @cached_property
    def _training_module(self) -> nn.Module:
        with LOCK:
            return copy.deepcopy(self.network.module).train()

    def network_at(self, point: Point) -> Network:
        return replace(
            self.network, state={**self.network.state, **self.network.layout.tensors(point.theta), **point.buffers}
        )

    def batch_loss(self, point: Point, theta: Tensor, shares: Tensor | float = 1.0) -> tuple[Tensor, State]:
        """The step's mean loss with each row's weight times `shares`, and the buffers that it leaves."""
        network = self.network
        rows = self.batches[point.number]
        buffers = {name: tensor.clone() for name, tensor in point.buffers.items()}
        # Batch normalisation cannot train on a single row.
        module = network.module if len(rows) == 1 and buffers else self._training_module
        with seeded(self.seed * 1_000_003 + point.number, theta.device):
            tensors = {**network.state, **network.layout.tensors(theta), **buffers}
            outputs = functional_call(module, tensors, (network.batch(network.train, rows),))
        losses = network.loss.value(outputs, network.tensor(network.train.labels[rows]))
        return (losses * shares * network.tensor(self.weights[rows])).mean(), buffers

    def gradient(self, point: Point) -> tuple[Tensor, Tensor, State]:
        """The step's gradient, weight decay included, with its loss and buffers."""
        with torch.enable_grad():
            theta = point.theta.detach().requires_grad_()
            loss, buffers = self.batch_loss(point, theta)
            return torch.autograd.grad(loss, theta)[0].addcmul_(self.decay, point.theta), loss, buffers

    def row_gradients(self, point: Point) -> RowGradients:
        """Each row's part of the step's gradient, taken with dropout and batch statistics off."""
        rows = self.batches[point.number]
        batch = replace(self.network.train[rows], weights=self.weights[rows] / len(rows))
        return self.network_at(point).gradients(batch, "objective")

    def advance(self, point: Point) -> Point:
        gradient, loss, buffers = self.gradient(point)
        change, moments = self.optimizer.step(point.moments, gradient, point.number)
        return Point(
            number=point.number + 1, theta=change.add_(point.theta), moments=moments, buffers=buffers, loss=loss.item()
        )

    def forwards(self, point: Point | None = None, stop: int | None = None) -> Iterator[tuple[Point, Point]]:
        """Each step as the points before and after it."""
        point = point or self.start
        while point.number < (len(self.batches) if stop is None else stop):
            after = self.advance(point)
            yield point, after
            point = after

    def backwards(self) -> Iterator[tuple[Point, Point]]:
        size = self.start.theta.nbytes * (1 + self.optimizer.moments)
        return self._backwards(self.start, len(self.batches), MEMORY_BYTES // size)

    def _backwards(self, point: Point, stop: int, room: int) -> Iterator[tuple[Point, Point]]:
        if stop - point.number <= max(room, 1):
            steps = list(self.forwards(point, stop))
            while steps:
                yield steps.pop()
            return
        middle = point
        while middle.number < (point.number + stop) // 2:
            middle = self.advance(middle)
        yield from self._backwards(middle, stop, room - 1)
        yield from self._backwards(point, middle.number, room)


def _batches(count: int, recipe: Recipe, *, seed: int, kept: Array | None) -> list[Array]:
    """The positions of each step's rows.

    A subset meets its rows in the order that all rows would, so leaving one out changes little else.
    """
    random = np.random.default_rng(seed)
    schedule = []
    for _ in range(recipe.epochs):
        order = random.permutation(count)
        if kept is not None:
            order = np.repeat(order, kept[order].astype(np.intp))
        schedule += [order[start : start + recipe.batch_size] for start in range(0, len(order), recipe.batch_size)]
    return schedule


def fresh_state(network: Network, seed: int) -> State:
    """The trained parameters drawn anew, as each layer draws its own. Frozen layers stay."""
    trained = set(network.layout.names)
    with seeded(seed, torch.device("cpu")), torch.no_grad():
        module = copy.deepcopy(network.module).cpu()
        for prefix, part in module.named_modules():
            _redraw(part, [tensor for name, tensor in part.named_parameters(prefix, recurse=False) if name in trained])
    return {name: tensor.to(network.theta.device) for name, tensor in state_of(module).items()}


def _redraw(part: nn.Module, trained: list[nn.Parameter]) -> None:
    """A matrix that the layer's own method misses, as it does those behind `weight_norm`, is drawn as a linear one."""
    if isinstance(part, parametrize.ParametrizationList):
        if trained and (weight := part()).ndim > 1:
            part.right_inverse(nn.init.kaiming_uniform_(torch.empty_like(weight), a=math.sqrt(5)))
        return
    matrices = [tensor.fill_(math.nan) for tensor in trained if tensor.ndim > 1]
    reset = getattr(part, "reset_parameters", getattr(part, "_reset_parameters", None))
    if reset is not None and (trained or not list(part.parameters())):
        reset()
    for matrix in matrices:
        if matrix.isnan().any():
            nn.init.kaiming_uniform_(matrix, a=math.sqrt(5))


def state_of(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.detach() for name, tensor in (*module.named_parameters(), *module.named_buffers())}


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generator, and hand it back to the user as it was."""
    generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    with LOCK:
        before = generator.get_state()
        generator.manual_seed(seed)
        try:
            yield
        finally:
            generator.set_state(before)
