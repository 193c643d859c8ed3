"""A network's loss on its outputs z (..., C) and labels y: squared error, log loss of one logit, or of many.

Gradients are written so that a well-fitted row keeps its small gradient, which p − 1 would round to zero.
"""

from collections.abc import Iterator
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional


class NetLoss(Protocol):
    @property
    def kind(self) -> str:
        """The loss's name: squared, logistic or softmax."""

    def value(self, z: Tensor, y: Tensor) -> Tensor:
        """Each row's loss."""

    def gradient(self, z: Tensor, y: Tensor) -> Tensor:
        """Its derivative in the outputs."""

    def margin(self, z: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient as −error · direction. For classes the direction is that of the label's log odds."""

    def hessian_product(self, z: Tensor, vectors: Tensor) -> Tensor:
        """The second derivative in the outputs, times vectors (..., rows, C)."""

    def hessian_roots(self, z: Tensor, draws: Tensor | None = None) -> Iterator[Tensor]:
        """Vectors whose outer products add up to the second derivative.

        With uniform `draws`, one for each row, a single vector that does so in expectation.
        """


class SquaredError:
    kind = "squared"

    def value(self, z: Tensor, y: Tensor) -> Tensor:
        return (z[..., 0] - y).square()

    def gradient(self, z: Tensor, y: Tensor) -> Tensor:
        return 2 * (z - y[..., None])

    def margin(self, z: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return -self.gradient(z, y)[:, 0], torch.ones_like(z)

    def hessian_product(self, z: Tensor, vectors: Tensor) -> Tensor:
        return 2 * vectors

    def hessian_roots(self, z: Tensor, draws: Tensor | None = None) -> Iterator[Tensor]:
        yield torch.full_like(z, 2).sqrt()


class Logistic:
    kind = "logistic"

    def value(self, z: Tensor, y: Tensor) -> Tensor:
        return functional.softplus((1 - 2 * y) * z[..., 0])

    def gradient(self, z: Tensor, y: Tensor) -> Tensor:
        sign = 1 - 2 * y[..., None]
        return sign * (sign * z).sigmoid()

    def margin(self, z: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return self.gradient(z, y)[:, 0].abs(), (2 * y[:, None] - 1).to(z.dtype)

    def hessian_product(self, z: Tensor, vectors: Tensor) -> Tensor:
        return vectors * (z.sigmoid() * (-z).sigmoid())

    def hessian_roots(self, z: Tensor, draws: Tensor | None = None) -> Iterator[Tensor]:
        yield (z.sigmoid() * (-z).sigmoid()).sqrt()


class Softmax:
    kind = "softmax"

    def value(self, z: Tensor, y: Tensor) -> Tensor:
        return -z.log_softmax(-1).gather(-1, y.expand(z.shape[:-1])[..., None])[..., 0]

    def gradient(self, z: Tensor, y: Tensor) -> Tensor:
        others = z.softmax(-1).scatter(-1, y[..., None], 0)
        return others.scatter(-1, y[..., None], -others.sum(-1, keepdim=True))

    def margin(self, z: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        rivals = z.scatter(1, y[:, None], -torch.inf).softmax(1)
        return -self.gradient(z, y).gather(1, y[:, None])[:, 0], (-rivals).scatter(1, y[:, None], 1)

    def hessian_product(self, z: Tensor, vectors: Tensor) -> Tensor:
        weighted = z.softmax(-1) * vectors
        return weighted - z.softmax(-1) * weighted.sum(-1, keepdim=True)

    def hessian_roots(self, z: Tensor, draws: Tensor | None = None) -> Iterator[Tensor]:
        if draws is not None:
            sampled_labels = (z.softmax(1).cumsum(1) < draws[:, None]).sum(1).clamp(max=z.shape[1] - 1)
            yield self.gradient(z, sampled_labels)
            return
        for label, probability in enumerate(z.softmax(1).T):
            yield probability.sqrt()[:, None] * self.gradient(z, torch.full((len(z),), label, device=z.device))


def probabilities(logits: Tensor) -> Tensor:
    """Each class's probability. A single logit is that of the second of two classes."""
    if logits.shape[-1] == 1:
        logits = torch.cat([torch.zeros_like(logits), logits], -1)
    return logits.softmax(-1)
