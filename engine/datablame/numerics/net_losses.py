"""A network's loss on its outputs z (..., C): squared error, log loss of one logit, or log loss of many."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

Kind = Literal["squared", "logistic", "softmax"]


@dataclass(frozen=True)
class NetLoss:
    kind: Kind

    def value(self, z: Tensor, y: Tensor) -> Tensor:
        if self.kind == "softmax":
            return -z.log_softmax(-1).gather(-1, y.expand(z.shape[:-1])[..., None])[..., 0]
        return (z[..., 0] - y).square() if self.kind == "squared" else functional.softplus((1 - 2 * y) * z[..., 0])

    def gradient(self, z: Tensor, y: Tensor) -> Tensor:
        """Written so that a well-fitted row keeps its small gradient, which p − 1 would round to zero."""
        if self.kind == "squared":
            return 2 * (z - y[..., None])
        if self.kind == "logistic":
            sign = 1 - 2 * y[..., None]
            return sign * (sign * z).sigmoid()
        others = z.softmax(-1).scatter(-1, y[..., None], 0)
        return others.scatter(-1, y[..., None], -others.sum(-1, keepdim=True))

    def margin(self, z: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient as −size · direction. For classes the direction is that of the label's log odds."""
        if self.kind == "squared":
            return -self.gradient(z, y)[:, 0], torch.ones_like(z)
        if self.kind == "logistic":
            return self.gradient(z, y)[:, 0].abs(), (2 * y[:, None] - 1).to(z.dtype)
        rivals = z.scatter(1, y[:, None], -torch.inf).softmax(1)
        return -self.gradient(z, y).gather(1, y[:, None])[:, 0], (-rivals).scatter(1, y[:, None], 1)

    def curved(self, z: Tensor, moves: Tensor) -> Tensor:
        """The second derivative in the outputs, times moves (..., rows, C)."""
        if self.kind == "softmax":
            weighted = z.softmax(-1) * moves
            return weighted - z.softmax(-1) * weighted.sum(-1, keepdim=True)
        return moves * (2 if self.kind == "squared" else z.sigmoid() * (-z).sigmoid())

    def roots(self, z: Tensor, draws: Tensor | None = None) -> Iterator[Tensor]:
        """Vectors whose outer products add up to the second derivative.

        With uniform `draws`, one for each row, a single vector that does so in expectation.
        """
        if self.kind != "softmax":
            yield self.curved(z, torch.ones_like(z)).sqrt()
        elif draws is not None:
            yield self.gradient(z, (z.softmax(1).cumsum(1) < draws[:, None]).sum(1).clamp(max=z.shape[1] - 1))
        else:
            for label, chance in enumerate(z.softmax(1).T):
                yield chance.sqrt()[:, None] * self.gradient(z, torch.full((len(z),), label, device=z.device))

    def probabilities(self, z: Tensor) -> Tensor:
        return (torch.cat([torch.zeros_like(z), z], -1) if self.kind == "logistic" else z).softmax(-1)
