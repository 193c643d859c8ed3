"""A network bound to a study's training rows: its outputs, per-row gradients and curvature.

The objective is J(θ) = Σ_i w_i ℓ_i(θ) + ½ Σ decay · θ². Rows are streamed in batches, so memory never grows as
rows times parameters.
"""

import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.graph import disable_saved_tensors_hooks
from torch.func import functional_call
from torch.nn.attention import SDPBackend, sdpa_kernel

from datablame.data.predictions import Predictions
from datablame.data.row_sources import RowSource, Selection, of_like_length, row_lengths
from datablame.data.rows import Rows
from datablame.errors import ModelError, first_line
from datablame.models.capabilities.gradients import Quantity
from datablame.models.pipeline.parts import LabelTransform, quietly
from datablame.models.torch.layers.parameter_layout import Layout, State
from datablame.models.torch.layers.per_row_gradients import ForwardPass
from datablame.models.torch.tasks import Batch
from datablame.models.torch.wrapper import Wrapper
from datablame.numerics import arrays
from datablame.numerics.arrays import Array
from datablame.numerics.losses import Composed
from datablame.numerics.net_losses import NetLoss, SquaredError
from datablame.numerics.row_gradients import RowGradients
from datablame.progress import track
from datablame.store.cache import Cache

LOCK = threading.RLock()
"""`functional_call` swaps a module's tensors while it runs, and the random generator is global."""

_CPU_BLOCKS = 24
"""How many working blocks of memory one batch may take on the CPU: 192 MB in single precision."""
_MOST_CPU_ROWS = 2048
"""Larger batches are no faster, and report progress less often."""
_HELD_BATCHES = 5
"""So many batches' worth of gradients may be held while others go by, and on the CPU `_MOST_CELLS` at most."""
_CELLS_PER_WEIGHT, _MOST_CELLS = 12, 160_000_000
"""Each batch reads all the weights, so a large network takes large ones, up to 640 MB."""
_CPU_TOKENS, _GPU_TOKENS = 512, 2048
"""In a batch of texts, padding included."""
_WORTH_ANNOUNCING_SECONDS = 3.0
"""Predictions are part of many other steps, whose own progress a short one would interrupt."""

_NUDGE = 1e-3
"""As a share of the parameters' length: far above single precision's rounding, and small enough to be linear."""

Encode = Callable[[Rows], RowSource]


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """Rows as numbers, with labels on the scale that the network was trained on."""

    inputs: RowSource
    labels: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, positions: Selection) -> "EncodedRows":
        return EncodedRows(self.inputs.select(positions), self.labels[positions], self.weights[positions])


@dataclass(frozen=True, eq=False)
class Network:
    module: Wrapper
    loss: NetLoss
    layout: Layout
    state: State
    encode: Encode
    train: EncodedRows
    cache: Cache
    output_count: int
    activations: int
    """Roughly how many numbers a forward pass holds for each row."""
    multiplications: int
    """Roughly how many multiplications it takes."""
    decay: Mapping[str, float] = field(default_factory=dict)
    label_transform: LabelTransform | None = None
    is_convex: bool = False
    """Whether this is a linear model at its optimum, whose curvature needs no damping."""

    @property
    def has_squared_loss(self) -> bool:
        return isinstance(self.loss, SquaredError)

    def at(self, state: State, *name: object) -> "Network":
        """The same network with other weights. `name` tells their part of the cache from others."""
        return replace(self, state=state, cache=self.cache.within(*name))

    def only(self, layers: str | None) -> "Network":
        """The same network with gradients in these layers alone."""
        if layers is None:
            return self
        return replace(self, layout=self.layout.only(layers), cache=self.cache.within(layers))

    @cached_property
    def theta(self) -> Tensor:
        return self.layout.join(self.state)

    @property
    def like(self) -> Tensor:
        """A tensor with the network's device and precision."""
        return self.state[next(iter(self.layout.layers[0].parameters))]

    @cached_property
    def penalty(self) -> Tensor:
        return self.layout.join(
            {name: torch.full_like(self.state[name], self.decay.get(name, 0.0)) for name in self.layout.names}
        )

    def tensor(self, values: Any) -> Tensor:
        """On the network's device, and in its precision unless the values are whole numbers."""
        with quietly():  # torch remarks on read-only arrays, and nothing here writes to one.
            tensor = torch.as_tensor(np.ascontiguousarray(values))
        return (tensor.to(self.like.dtype) if tensor.is_floating_point() else tensor).to(self.like.device)

    def encoded(self, rows: Rows) -> EncodedRows:
        labels = rows.labels if self.label_transform is None else self.label_transform.forward(rows.labels)
        return EncodedRows(self.encode(rows), labels, rows.weights)

    def batch(self, rows: EncodedRows, positions: Selection = slice(None)) -> Batch:
        """These rows as the module takes them."""
        return self.module.task.batch(self.tensor(rows.inputs.read(positions)))

    def slices(self, count: int, cells_each: int = 0) -> list[slice]:
        """Slices of rows that fit in memory with their activations, their gradients and `cells_each` more."""
        cells_per_row = 2 * self.activations + self.layout.cells_per_row + cells_each
        size = max(self._batch_cells(), min(_CELLS_PER_WEIGHT * self.layout.size, _MOST_CELLS)) // cells_per_row
        return _even_slices(count, size if self.like.is_cuda else min(size, _MOST_CPU_ROWS))

    def held_slices(self, count: int, cells_each: int) -> list[slice]:
        """Slices of rows for which so many numbers each can be held while batches of others go by."""
        cells = _HELD_BATCHES * self._batch_cells()
        return _even_slices(count, (cells if self.like.is_cuda else min(cells, _MOST_CELLS)) // cells_each)

    def _batch_cells(self) -> int:
        if not self.like.is_cuda:
            return arrays.BLOCK_CELLS * _CPU_BLOCKS
        device = self.like.device
        # The driver counts as taken what PyTorch only keeps for reuse, which after training can be nearly all.
        kept_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return (torch.cuda.mem_get_info(device)[0] + kept_bytes) // (12 * self.like.element_size())

    def batches(self, rows: EncodedRows) -> Sequence[Selection]:
        """For a pass that forms no gradients. Texts of like length go together, and `in_order` sorts them back."""
        lengths = row_lengths(rows.inputs)
        if lengths is None:
            return self.slices(len(rows))
        return of_like_length(lengths, _GPU_TOKENS if self.like.is_cuda else _CPU_TOKENS)

    def zero_scores(self, target_count: int) -> Tensor:
        """Zeros of shape (targets, training rows)."""
        return self.like.new_zeros((target_count, len(self.train)))

    def forward(self, batch: Batch, changed: State | None = None) -> Tensor:
        with LOCK:
            outputs: Tensor = functional_call(self.module, {**self.state, **(changed or {})}, (batch,))
        return outputs

    def outputs(self, rows: EncodedRows) -> Tensor:
        batches = self.batches(rows)
        seconds = self.pass_seconds(len(rows)) / 3
        steps = track(batches, "Predicting", seconds) if seconds > _WORTH_ANNOUNCING_SECONDS else batches
        with torch.no_grad(), self.module.shortcuts():
            return in_order([self.forward(self.batch(rows, part)) for part in steps], batches)

    def predict(self, rows: Rows) -> Predictions:
        predictions = self.as_predictions(self.outputs(self.encoded(rows)), rows.labels)
        if not np.isfinite(predictions.losses).all():
            row = rows.ids[np.isfinite(predictions.losses).argmin()]
            raise ModelError(
                f"The network's output on row {row} is not finite; check its weights and that row's features."
            )
        return predictions

    def as_predictions(self, outputs: Tensor, labels: Array) -> Predictions:
        """The predictions and losses that these outputs stand for. `labels` are in the user's units."""
        outputs = outputs.cpu().double()
        probabilities = self.loss.probabilities(outputs)
        if probabilities is None:
            values = outputs[..., 0].numpy()
            if self.label_transform is not None:
                values = self.label_transform.inverse(values)
            return Predictions(values, (values - labels) ** 2)
        by_class = probabilities.numpy()
        return Predictions(by_class.argmax(-1), self.loss.value(outputs, torch.tensor(labels)).numpy(), by_class)

    def forward_pass(self, rows: EncodedRows, shared: dict[str, Tensor] | None = None) -> ForwardPass:
        with differentiating():
            return ForwardPass(self.module, self.layout, self.state, batch=self.batch(rows), shared=shared)

    def gradients(
        self, rows: EncodedRows, of: Quantity, *, unit: bool = False, shared: dict[str, Tensor] | None = None
    ) -> RowGradients:
        """With `unit`, each row's has length 1. `shared` is as in `ForwardPass`."""
        with differentiating():
            forward_pass = self.forward_pass(rows, shared)
            gradients = forward_pass.gradients(self.wrt_outputs(forward_pass.outputs, rows, of))
        return gradients.unit() if unit else gradients

    def self_gradients(self, rows: EncodedRows) -> tuple[RowGradients, RowGradients]:
        """These rows' gradients as targets and as training rows."""
        as_targets = self.gradients(rows, "loss")
        if self.label_transform is None:
            return as_targets, as_targets.scaled(self.tensor(rows.weights))
        return as_targets, self.gradients(rows, "objective")

    def wrt_outputs(self, outputs: Tensor, rows: EncodedRows, of: Quantity) -> Tensor:
        """The quantity's derivative in the outputs."""
        labels = self.tensor(rows.labels)
        if of == "margin":
            return self.loss.margin_gradient(outputs, labels)
        if of == "gain":
            return self.loss.gain_gradient(outputs, labels)
        if of == "objective":
            return self.loss.gradient(outputs, labels) * self.tensor(rows.weights)[:, None]
        if self.label_transform is None:
            return self.loss.gradient(outputs, labels)
        inverse = self.label_transform.inverse
        loss_in_user_units = Composed(lambda z, y: (inverse(z[..., 0]) - inverse(y)) ** 2)
        return self.tensor(loss_in_user_units.gradient(outputs.cpu().double().numpy(), rows.labels))

    def target_vectors(
        self, targets: EncodedRows, shares: Array | None, *, copies: int = 1, of: Quantity = "loss", unit: bool = False
    ) -> Iterator[tuple[slice, Tensor]]:
        """The targets' gradients as parameter vectors, few at a time; or, with `shares`, their one mean.

        Room is left for the caller to hold `copies` of each.
        """
        if shares is None:
            for part in self.slices(len(targets), copies * self.layout.size // 4):
                yield part, self.gradients(targets[part], of, unit=unit).flat()
            return
        mean = torch.zeros_like(self.theta)
        for part in self.slices(len(targets)):
            mean += self.gradients(targets[part], of, unit=unit).summed(self.tensor(shares[part]))
        yield slice(0, 1), mean[None]

    def gauss_newton(self, vectors: Tensor, rows: EncodedRows) -> Tensor:
        """Σ_i w_i J_iᵀ C_i J_i v over these rows, for vectors (k, P)."""
        total = torch.zeros_like(vectors)
        for part in self.slices(len(rows), len(vectors) * self.activations):
            with twice_differentiable():
                theta = self.theta.detach().requires_grad_()
                outputs = self.forward(self.batch(rows, part), self.layout.tensors(theta))
                # Jᵀu is linear in u, so its derivative in u gives J v without forward-mode differentiation.
                dummy = torch.zeros_like(outputs, requires_grad=True)
                pulled = torch.autograd.grad(outputs, theta, dummy, create_graph=True)[0]
                output_changes = pull_back(pulled, [dummy], vectors)[0]
            weights = self.tensor(rows.weights[part])[:, None]
            curved = self.loss.hessian_product(outputs.detach(), output_changes) * weights
            total += pull_back(outputs, [theta], curved)[0]
        return total

    def rough_gauss_newton(self, vectors: Tensor, rows: EncodedRows) -> Tensor:
        """The same for one vector (1, P), with J v by a difference, which needs no second derivative."""
        total, step = torch.zeros_like(vectors), _NUDGE * self.theta.norm().clamp(min=1) / vectors.norm()
        for part in self.slices(len(rows)):
            with differentiating():
                theta, batch = self.theta.detach().requires_grad_(), self.batch(rows, part)
                outputs = self.forward(batch, self.layout.tensors(theta))
                with torch.no_grad():
                    changes = (self.forward(batch, self.layout.tensors(theta + step * vectors[0])) - outputs) / step
                    curved = self.loss.hessian_product(outputs, changes) * self.tensor(rows.weights[part])[:, None]
                total += torch.autograd.grad(outputs, theta, curved)[0]
        return total

    def pass_seconds(self, rows: float) -> float:
        """The rough cost of gradients for this many rows, from which the menu's estimates are made."""
        return 1e-3 + rows * self.row_seconds

    @property
    def row_seconds(self) -> float:
        """Arithmetic for three products with each weight, and 2 ns for each number that goes through memory."""
        return 6 * self.multiplications / arrays.FLOPS + 2e-9 * (self.activations + self.layout.cells_per_row)


def _even_slices(count: int, most: int) -> list[slice]:
    """Of about one size. Large ones are whole multiples of 16 rows, which makes their products a tenth faster."""
    step = 16 if most >= 128 else 1
    steps = math.ceil(count / step)
    slice_count = math.ceil(steps / max(most // step, 1))
    ends = [min(steps * (number + 1) // slice_count * step, count) for number in range(slice_count)]
    return [slice(start, stop) for start, stop in pairwise([0, *ends])]


def in_order(parts: Sequence[Tensor], batches: Sequence[Selection]) -> Tensor:
    """What was computed for each of `Network.batches`, in the order of the rows."""
    values = torch.cat(list(parts))
    if isinstance(batches[0], slice):
        return values
    return values[torch.as_tensor(np.argsort(np.r_[*batches]), device=values.device)]


def finite(values: Tensor) -> Tensor:
    """The values, unless they have overflowed or come from a gradient that does not exist."""
    if not values.isfinite().all():
        raise ModelError(
            "The network's gradients are not finite on some rows; look for very large features, and for a square root, "
            "logarithm or division at 0 in its forward."
        )
    return values


def as_array(scores: Tensor) -> Array:
    """Finite scores in double precision, on the CPU."""
    return np.asarray(finite(scores).cpu().double().numpy())


@contextmanager
def differentiating(advice: str = "give a network without that part") -> Iterator[None]:
    """For the passes of a user's module under autograd. Whatever PyTorch refuses becomes a `ModelError`.

    Gradient checkpointing is refused too, since it would run the module again after the weights have been put back.
    """
    try:
        with LOCK, torch.enable_grad(), disable_saved_tensors_hooks("its forward uses gradient checkpointing"):
            yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise ModelError(f"The network's gradients cannot be taken ({first_line(error)}); {advice}.") from error


@contextmanager
def twice_differentiable() -> Iterator[None]:
    """For a pass whose gradient is differentiated again, which the fused kernels for attention do not allow."""
    with differentiating("choose a method or solver that needs no second derivative"), sdpa_kernel(SDPBackend.MATH):
        yield


def pull_back(output: Tensor, inputs: list[Tensor], vectors: Tensor) -> list[Tensor]:
    """vᵀ ∂output/∂input for each of the vectors, together where `vmap` can follow and one by one where not."""
    if len(vectors) > 1:
        try:
            with quietly():
                return list(torch.autograd.grad(output, inputs, vectors, retain_graph=True, is_grads_batched=True))
        except RuntimeError:
            pass
    by_vector = [
        torch.autograd.grad(output, inputs, vector, retain_graph=True, materialize_grads=True) for vector in vectors
    ]
    return [torch.stack(column) for column in zip(*by_vector, strict=True)]
