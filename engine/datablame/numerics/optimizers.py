"""SGD and Adam as pure steps on one parameter vector, each with its step's derivative run backwards."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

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
