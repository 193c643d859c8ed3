"""A network's loss on its outputs z (..., C) and labels y: squared error, or log loss of a class or a text.

Gradients are written so that a well-fitted row keeps its small gradient, which p − 1 would round to zero.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from datablame.numerics import losses


class NetLoss(ABC):
    """As written here, the one output is itself the margin."""

    on_arrays: losses.Loss | None = None
    """The same loss in NumPy, if it has a linear model."""
    ignores_shift = False
    """Whether adding one number to all of a row's outputs changes nothing."""

    @abstractmethod
    def value(self, z: Tensor, y: Tensor) -> Tensor:
        """Each row's loss."""

    @abstractmethod
    def gradient(self, z: Tensor, y: Tensor) -> Tensor:
        """Its derivative in the outputs."""

    @abstractmethod
    def hessian_roots(self, z: Tensor, draws: Tensor | None = None) -> Iterator[Tensor]:
        """Vectors whose outer products add up to the second derivative.

        With uniform `draws`, one for each row, a single vector that does so in expectation.
        """

    def hessian_product(self, z: Tensor, vectors: Tensor) -> Tensor:
        """The second derivative in the outputs, times vectors (..., rows, C)."""
        [root] = self.hessian_roots(z)
        return root.square() * vectors

    def margin_gradient(self, z: Tensor, y: Tensor) -> Tensor:
        """The derivative in the outputs of the margin: the log odds of the label, or the number predicted."""
        return torch.ones_like(z)

    def margin_error(self, z: Tensor, y: Tensor, temperature: float) -> Tensor:
        """Minus the loss's slope in the margin, (rows,). Logits are first divided by the temperature."""
        return -self.gradient(z, y)[:, 0]

    def gain_gradient(self, z: Tensor, y: Tensor) -> Tensor:
        """`margin_gradient`, signed so that it points to a lower loss."""
        return self.margin_gradient(z, y)

    def probabilities(self, z: Tensor) -> Tensor | None:
        """Each class's probability, or None where the output is itself the prediction."""
        return None


class SquaredError(NetLoss):
    on_arrays = losses.SquaredError()

    def value(self, z: Tensor, y: Tensor) -> Tensor:
        return (z[..., 0] - y).square()

    def gradient(self, z: Tensor, y: Tensor) -> Tensor:
        return 2 * (z - y[..., None])

    def gain_gradient(self, z: Tensor, y: Tensor) -> Tensor:
        return -self.gradient(z, y).sign()

    def hessian_roots(self, z: Tensor, draws: Tensor | None = None) -> Iterator[Tensor]:
        yield torch.full_like(z, 2).sqrt()


class Logistic(NetLoss):
    on_arrays = losses.LOGISTIC

    def value(self, z: Tensor, y: Tensor) -> Tensor:
        return functional.softplus((1 - 2 * y) * z[..., 0])

    def gradient(self, z: Tensor, y: Tensor) -> Tensor:
        sign = 1 - 2 * y[..., None]
        return sign * (sign * z).sigmoid()

    def margin_gradient(self, z: Tensor, y: Tensor) -> Tensor:
        return (2 * y[:, None] - 1).to(z.dtype)

    def margin_error(self, z: Tensor, y: Tensor, temperature: float) -> Tensor:
        return self.gradient(z / temperature, y)[:, 0].abs()

    def probabilities(self, z: Tensor) -> Tensor:
        """The logit is that of the second of two classes."""
        return torch.cat([torch.zeros_like(z), z], -1).softmax(-1)

    def hessian_roots(self, z: Tensor, draws: Tensor | None = None) -> Iterator[Tensor]:
        yield (z.sigmoid() * (-z).sigmoid()).sqrt()


class Softmax(NetLoss):
    on_arrays = losses.Softmax()
    ignores_shift = True

    def value(self, z: Tensor, y: Tensor) -> Tensor:
        return -z.log_softmax(-1).gather(-1, y.expand(z.shape[:-1])[..., None])[..., 0]

    def gradient(self, z: Tensor, y: Tensor) -> Tensor:
        others = z.softmax(-1).scatter(-1, y[..., None], 0)
        return others.scatter(-1, y[..., None], -others.sum(-1, keepdim=True))

    def margin_gradient(self, z: Tensor, y: Tensor) -> Tensor:
        among_other_classes = z.scatter(1, y[:, None], -torch.inf).softmax(1)
        return (-among_other_classes).scatter(1, y[:, None], 1)

    def margin_error(self, z: Tensor, y: Tensor, temperature: float) -> Tensor:
        return -self.gradient(z / temperature, y).gather(1, y[:, None])[:, 0]

    def probabilities(self, z: Tensor) -> Tensor:
        return z.softmax(-1)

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


class TextLoss(NetLoss):
    """The one output is the log probability of a text. Its curvature is taken to be the empirical Fisher matrix."""

    def value(self, z: Tensor, y: Tensor) -> Tensor:
        return -z[..., 0]

    def gradient(self, z: Tensor, y: Tensor) -> Tensor:
        return -torch.ones_like(z)

    def hessian_roots(self, z: Tensor, draws: Tensor | None = None) -> Iterator[Tensor]:
        yield torch.ones_like(z)


def net_loss(name: str, output_count: int) -> NetLoss:
    """The loss that a target type names, for a network with this many outputs."""
    of_classes = Logistic() if output_count == 1 else Softmax()
    return {"squared error": SquaredError(), "log loss": of_classes, "text loss": TextLoss()}[name]
