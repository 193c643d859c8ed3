"""A network bound to a study's training rows: its outputs, per-row gradients and curvature.

The objective is J(θ) = Σ_i w_i ℓ_i(θ) + ½ Σ decay · θ². Rows are streamed in batches, so memory never grows as
rows times parameters.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.errors import ModelError
from datablame.models.pipeline.parts import LabelTransform, quietly
from datablame.models.torch.layout import Layout, State
from datablame.models.torch.preparing import Prepared
from datablame.models.torch.tracing import Trace, without_cudnn
from datablame.numerics import arrays
from datablame.numerics.arrays import Array, Matrix
from datablame.numerics.losses import Composed
from datablame.numerics.net_losses import NetLoss
from datablame.numerics.products import FasterLinear
from datablame.numerics.row_gradients import RowGradients
from datablame.store.cache import Cache

Quantity = Literal["objective", "loss", "margin", "gain"]
"""A row's weighted term of the objective, its loss as a target, the log odds of its label (or the number predicted),
or that margin signed so that more is better."""

LOCK = threading.RLock()
"""`functional_call` swaps a module's tensors while it runs, and the random generator is global."""

_CPU_BLOCKS = 16
"""How many working blocks of memory one batch may take on the CPU: 128 MB in single precision."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows as a network takes them."""

    inputs: Matrix
    labels: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, positions: slice | Array) -> "Batch":
        return Batch(self.inputs[positions], self.labels[positions], self.weights[positions])


@dataclass(frozen=True, eq=False)
class Network:
    module: Prepared
    layout: Layout
    state: State
    loss: NetLoss
    encode: Callable[[Rows], Matrix]
    train: Batch
    cache: Cache
    activations: int
    """Roughly how many numbers a forward pass holds for each row."""
    products: int
    """Roughly how many multiplications it takes."""
    decay: Mapping[str, float] = field(default_factory=dict)
    label_transform: LabelTransform | None = None
    is_convex: bool = False
    """Whether this is a linear model at its optimum, whose curvature needs no damping."""

    def at(self, state: State, *name: object) -> "Network":
        """The same network with other weights. `name` tells their part of the cache from others."""
        return replace(self, state=state, cache=self.cache.within(*name))

    def only(self, layers: str | None) -> "Network":
        return (
            self if layers is None else replace(self, layout=self.layout.only(layers), cache=self.cache.within(layers))
        )

    @cached_property
    def theta(self) -> Tensor:
        return self.layout.join(self.state)

    @cached_property
    def penalty(self) -> Tensor:
        return self.layout.join(
            {name: torch.full_like(self.state[name], self.decay.get(name, 0.0)) for name in self.layout.names}
        )

    def tensor(self, values: Any) -> Tensor:
        """On the network's device, and in its precision unless the values are whole numbers."""
        like = self.state[self.layout.names[0]]
        with quietly():  # torch remarks on read-only arrays, and nothing here writes to one.
            tensor = torch.as_tensor(np.ascontiguousarray(arrays.dense(values)), device=like.device)
        return tensor.to(like.dtype) if tensor.is_floating_point() else tensor

    def batch(self, rows: Rows) -> Batch:
        labels = rows.labels if self.label_transform is None else self.label_transform.forward(rows.labels)
        return Batch(self.encode(rows), labels, rows.weights)

    def parts(self, count: int, cells_each: int = 0) -> list[slice]:
        """Slices of rows that fit in memory with their activations, their gradients and `cells_each` more."""
        cells = arrays.BLOCK_CELLS * _CPU_BLOCKS
        if self.theta.is_cuda:
            cells = torch.cuda.mem_get_info(self.theta.device)[0] // (12 * self.theta.element_size())
        size = max(1, cells // (3 * self.activations + self.layout.cells_per_row + cells_each))
        size = size if self.theta.is_cuda else min(size, 2048)
        return [slice(start, min(start + size, count)) for start in range(0, count, size)]

    def forward(self, inputs: Tensor, changed: State | None = None) -> Tensor:
        with LOCK:
            return functional_call(self.module, {**self.state, **(changed or {})}, (inputs,))  # type: ignore[no-any-return]

    def outputs(self, batch: Batch) -> Tensor:
        with torch.no_grad(), FasterLinear():
            return torch.cat([self.forward(self.tensor(batch.inputs[part])) for part in self.parts(len(batch))])

    def predict(self, rows: Rows) -> Predictions:
        predictions = self.judged(self.outputs(self.batch(rows)), rows.labels)
        if not np.isfinite(predictions.losses).all():
            row = rows.ids[np.isfinite(predictions.losses).argmin()]
            raise ModelError(
                f"The network's output on row {row} is not finite; check its weights and that row's features."
            )
        return predictions

    def judged(self, outputs: Tensor, labels: Array) -> Predictions:
        """`labels` are in their own units."""
        z = outputs.cpu().double()
        if self.loss.kind == "squared":
            values = (
                z[..., 0].numpy() if self.label_transform is None else self.label_transform.inverse(z[..., 0].numpy())
            )
            return Predictions(values, (values - labels) ** 2)
        probabilities = self.loss.probabilities(z).numpy()
        return Predictions(probabilities.argmax(-1), self.loss.value(z, torch.tensor(labels)).numpy(), probabilities)

    def trace(self, batch: Batch) -> Trace:
        with LOCK:
            return Trace(self.module, self.layout, self.state, self.tensor(batch.inputs))

    def gradients(self, batch: Batch, of: Quantity) -> RowGradients:
        with LOCK:
            trace = self.trace(batch)
            return trace.gradients(self.slopes(trace.outputs, batch, of))

    def own_gradients(self, batch: Batch) -> tuple[RowGradients, RowGradients]:
        """These rows' gradients as targets and as training rows."""
        as_targets = self.gradients(batch, "loss")
        if self.label_transform is None:
            return as_targets, as_targets.scaled(self.tensor(batch.weights))
        return as_targets, self.gradients(batch, "objective")

    def slopes(self, outputs: Tensor, batch: Batch, of: Quantity) -> Tensor:
        """The quantity's derivative in the outputs."""
        labels = self.tensor(batch.labels)
        if of in ("margin", "gain"):
            error, direction = self.loss.margin(outputs, labels)
            return direction * error.sign()[:, None] if of == "gain" and self.loss.kind == "squared" else direction
        if of == "loss" and self.label_transform is not None:
            inverse = self.label_transform.inverse
            measure = Composed(lambda z, y: (inverse(z[..., 0]) - inverse(y)) ** 2)
            return self.tensor(measure.gradient(outputs.cpu().double().numpy(), batch.labels))
        slopes = self.loss.gradient(outputs, labels)
        return slopes * self.tensor(batch.weights)[:, None] if of == "objective" else slopes

    def target_vectors(
        self, targets: Batch, shares: Array | None, copies: int = 1, of: Quantity = "loss"
    ) -> Iterator[tuple[slice, Tensor]]:
        """The targets' gradients as parameter vectors, few at a time; or, with `shares`, their one mean."""
        if shares is None:
            for part in self.parts(len(targets), copies * self.layout.size // 4):
                yield part, self.gradients(targets[part], of).flat()
        else:
            sums = (
                self.gradients(targets[part], of).summed(self.tensor(shares[part])) for part in self.parts(len(targets))
            )
            yield slice(0, 1), sum(sums, torch.zeros_like(self.theta))[None]

    def gauss_newton(self, vectors: Tensor, batch: Batch | None = None) -> Tensor:
        """Σ_i w_i J_iᵀ C_i J_i v over the training rows or a batch, for vectors (k, P)."""
        batch = self.train if batch is None else batch
        total = torch.zeros_like(vectors)
        for part in self.parts(len(batch), len(vectors) * self.activations):
            with LOCK, torch.enable_grad(), without_cudnn():
                theta = self.theta.detach().requires_grad_()
                outputs = self.forward(self.tensor(batch.inputs[part]), self.layout.tensors(theta))
                # Jᵀu is linear in u, so its derivative in u gives J v without forward-mode differentiation.
                anything = torch.zeros_like(outputs, requires_grad=True)
                pulled = torch.autograd.grad(outputs, theta, anything, create_graph=True)[0]
            moves = pull_back(pulled, [anything], vectors)[0]
            curved = self.loss.curved(outputs.detach(), moves) * self.tensor(batch.weights[part])[:, None]
            total += pull_back(outputs, [theta], curved)[0]
        return total

    def pass_seconds(self, rows: float) -> float:
        """The rough cost of gradients for this many rows."""
        return 1e-3 + rows * (6 * self.products / arrays.FLOPS + 2e-9 * (self.activations + self.layout.cells_per_row))

    def dot_seconds(self, pairs: float, factored: bool) -> float:
        return pairs * (self.layout.cells_per_row if factored else self.layout.size) / arrays.FLOPS


def finite(values: Tensor) -> Tensor:
    """The values, unless they have overflowed or come from a gradient that does not exist."""
    if not values.isfinite().all():
        raise ModelError(
            "The network's gradients are not finite on some rows; look for very large features, and for a square root, "
            "logarithm or division at 0 in its forward."
        )
    return values


def pull_back(output: Tensor, inputs: list[Tensor], vectors: Tensor) -> list[Tensor]:
    """vᵀ ∂output/∂input for each of the vectors, together where `vmap` can follow and one by one where not."""
    if len(vectors) > 1:
        try:
            with quietly():
                return list(torch.autograd.grad(output, inputs, vectors, retain_graph=True, is_grads_batched=True))
        except RuntimeError:
            pass
    found = [
        torch.autograd.grad(output, inputs, vector, retain_graph=True, materialize_grads=True) for vector in vectors
    ]
    return [torch.stack(column) for column in zip(*found, strict=True)]
