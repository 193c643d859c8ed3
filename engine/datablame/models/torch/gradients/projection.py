"""Per-row gradients in a few thousand dimensions, without ever forming them.

A linear layer's gradient is Σ_t δ_t a_tᵀ over the positions t, with a the layer's input and δ its output's gradient.
With a matrix for each side, it is projected as Σ_t (P δ_t)(Q a_t)ᵀ (Choe and others, "What is Your Data Worth to
GPT?", arXiv 2405.13954).

Once a network fits its rows, δ points much the same way for all rows of a class, and what differs is noise. Its size
still tells which tokens or pixels matter. So a *pooled* gradient keeps the size alone: Σ_t |δ_t| Q a_t / Σ_t |δ_t|.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from datablame.data.row_sources import row_lengths, spread_positions
from datablame.data.rows import Rows
from datablame.models.capabilities.projections import Projected
from datablame.models.text_input import COUNTED, Token, TokenSource
from datablame.models.torch.layers.parameter_layout import Layer
from datablame.models.torch.network import LOCK, EncodedRows, Network, finite, in_order
from datablame.numerics.arrays import Array
from datablame.numerics.low_rank_inverse import LowRankInverse, leading_eigenvectors
from datablame.numerics.matrix_products import products
from datablame.progress import track
from datablame.remarks import Remark

WHOLE_TEXT = Token("(the whole text)", None)
"""Stands for the layers that see a text only after it has been pooled."""
_DIMENSIONS, _POOLED_DIMENSIONS = 16384, 4096
"""Dot products then err by about 1% and 2% of the rows' lengths. More finds no more planted rows."""
_SAMPLED_ROWS = 128
"""They give each layer's mean to within a tenth of its spread."""
_SAMPLED_TEXTS, _SAMPLED_TOKENS = 64, 24
"""A language model's projection is fitted to about 1,500 tokens, ten for each eigenvector that it needs."""
_INPUT_DIRECTIONS, _RANK, _DAMPING = 4, 128, 0.3
"""Of that projection: the inputs that it keeps, and its whitening's eigenvectors and damping, the last as a share of
the mean eigenvalue. `benchmarks/networks/planted_facts.py` shows a change in any."""

Shape = tuple[int, int]


def offer(network: Network) -> Callable[[], "NetworkProjector"] | str:
    if network.label_transform is not None:
        return "the network predicts a transform of the label"
    if not any(layer.hooked for layer in network.layout.layers):
        return "none of the trained parameters is in a plain linear or convolution layer"
    return lambda: NetworkProjector(network)


@dataclass(frozen=True, eq=False)
class NetworkProjector:
    network: Network

    @property
    def has_tokens(self) -> bool:
        return isinstance(self.network.train.inputs, TokenSource)

    @property
    def writes(self) -> bool:
        source = self.network.train.inputs
        return isinstance(source, TokenSource) and source.writes

    @property
    def has_positions(self) -> bool:
        return any(layer.positions > 1 for layer in self.network.layout.layers)

    def projection(self, dimensions: int | None, *, seed: int, precondition: bool) -> "NetworkProjection":
        if precondition and not self.writes:
            return PooledProjection(self.network, dimensions or _POOLED_DIMENSIONS, seed)
        if self.writes:
            return TextProjection(self.network, dimensions or _DIMENSIONS, seed, whitened=precondition)
        return NetworkProjection(self.network, dimensions or _DIMENSIONS, seed)


@dataclass(frozen=True, eq=False)
class NetworkProjection:
    """With P and Q random, and of like size."""

    network: Network
    dimensions: int
    seed: int
    is_pooled = False

    @property
    def key(self) -> tuple[object, ...]:
        return type(self).__name__, self.dimensions, self.seed

    @property
    def _layers(self) -> list[Layer]:
        return [layer for layer in self.network.layout.layers if layer.hooked]

    @cached_property
    def _shapes(self) -> list[Shape]:
        return _reduced_shapes([layer.shape for layer in self._layers], self.dimensions)

    def _fit(self) -> Iterable[Sequence[Array]]:
        """For each layer, the two arrays that define its projection."""
        random = np.random.default_rng(self.seed)
        for layer, shape in zip(self._layers, self._shapes, strict=True):
            yield [_random_matrix(width, kept, random) for width, kept in zip(layer.shape, shape, strict=True)]

    @cached_property
    def _fitted(self) -> dict[str, list[Tensor]]:
        def compute() -> dict[str, Array]:
            return {f"{number} {side}": pair[side] for number, pair in enumerate(self._fit()) for side in range(2)}

        stored = self.network.cache.remember(("projection", *self.key), compute)
        return {
            layer.name: [self.network.tensor(stored[f"{number} {side}"]) for side in range(2)]
            for number, layer in enumerate(self._layers)
        }

    def _factors(self, name: str, slopes: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """A layer's P δ and Q a, both (rows, positions, dimensions)."""
        left, right = self._fitted[name]
        return slopes @ left, inputs @ right

    def _summed(self, name: str, slopes: Tensor, inputs: Tensor) -> Tensor:
        left, right = self._factors(name, slopes, inputs)
        return (left.mT @ right).flatten(1)

    def _errors(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return self.network.loss.margin_error(outputs, labels, 1.0)[:, None]

    def prepare(self) -> None:
        _ = self._fitted

    @property
    def size(self) -> int:
        return sum(map(math.prod, self._shapes))

    @property
    def order(self) -> Array:
        lengths = row_lengths(self.network.train.inputs)
        return np.arange(len(self.network.train)) if lengths is None else np.argsort(-lengths, kind="stable")

    def notes(self) -> list[Remark]:
        covered = sum(math.prod(layer.shape) for layer in self._layers)
        how = "pooled to" if self.is_pooled else "kept in"
        note = Remark.note("method", f"The gradients in {covered:,} parameters are {how} {self.size:,} dimensions.")
        if covered == self.network.layout.size:
            return [note]
        left_out = self.network.layout.size - covered
        reason = "the index reads only linear and convolution layers that take the rows in order"
        return [note, Remark.note("method", f"Another {left_out:,} are left out, since {reason}.")]

    def of_train(self, positions: Array) -> Projected:
        return self._projected(self.network.train[positions])

    def of_targets(self, targets: Rows) -> Projected:
        return self._projected(self.network.encoded(targets))

    def times_gram(self, rows: Array, blocks: Iterable[Array]) -> Array:
        left = self.network.tensor(rows).float()
        total = torch.zeros_like(left)
        for block in blocks:
            right = self.network.tensor(block).float()
            total.addmm_(products(left, right), right)
        return total.cpu().numpy()

    def by_token(self, position: int, vector: Array) -> tuple[Sequence[Token], Array]:
        """A language model's position is credited to the token that it predicts, if that one counts."""
        source = self.network.train.inputs
        assert isinstance(source, TokenSource)
        tokens = source.tokens(position)
        parts, pooled = np.zeros(len(tokens)), 0.0
        pieces = self.network.tensor(vector).split([math.prod(shape) for shape in self._shapes])
        _, layers = self._backward_pass(self.network.train[np.array([position])])
        for layer, piece in zip(layers, pieces, strict=True):
            [outputs], [inputs] = self._factors(*layer)
            by_position = (outputs @ piece.reshape(outputs.shape[-1], -1) * inputs).sum(1).cpu().numpy()
            if len(by_position) % (length := max(len(tokens), 2)) == 0:
                parts += by_position.reshape(-1, length).sum(0)[: len(tokens)]
            else:
                pooled += float(by_position.sum())
        if source.writes:
            predicts_next = source.read(np.array([position]))[0, COUNTED, 1 : len(tokens)]
            parts[:] = np.bincount(np.arange(len(tokens)) + np.r_[predicts_next, 0], parts, len(tokens))
        return ([*tokens, WHOLE_TEXT], np.r_[parts, pooled]) if pooled else (tokens, parts)

    def _projected(self, rows: EncodedRows) -> Projected:
        batches, gradients, outputs = self.network.batches(rows), [], []
        for part in batches:
            batch_outputs, layers = self._backward_pass(rows[part])
            gradients.append(torch.cat([self._summed(*layer) for layer in layers], 1))
            outputs.append(batch_outputs)
        scores, labels = finite(in_order(outputs, batches)).cpu().double(), torch.tensor(rows.labels)
        return Projected(
            gradients=finite(in_order(gradients, batches)).cpu().numpy(),
            errors=self._errors(scores, labels).numpy(),
            labels=self._errors(torch.zeros_like(scores), labels).numpy(),
        )

    def _backward_pass(self, rows: EncodedRows) -> tuple[Tensor, Iterator[tuple[str, Tensor, Tensor]]]:
        """The outputs, and each layer's name with δ and a for the rows' margins, both (rows, positions, width)."""
        with LOCK:
            forward_pass = self.network.forward_pass(rows)
            slopes = forward_pass.output_gradients(self.network.wrt_outputs(forward_pass.outputs, rows, "margin"))
        return forward_pass.outputs, ((name, slopes[name], forward_pass.factors(name)) for name in slopes)


@dataclass(frozen=True, eq=False)
class PooledProjection(NetworkProjection):
    """For a class or a number. The layers are centred, and each has a like share of a mean squared length of 1."""

    is_pooled = True

    @cached_property
    def _shapes(self) -> list[Shape]:
        return _reduced_shapes([(1, layer.shape[1]) for layer in self._layers], self.dimensions)

    def _fit(self) -> Iterable[Sequence[Array]]:
        """For each layer, its mean input and Q."""
        network, random = self.network, np.random.default_rng(self.seed)
        rows, samples = network.train[random.permutation(len(network.train))[:_SAMPLED_ROWS]], defaultdict(list)
        for part in track(network.batches(rows), "Sampling the gradients", network.pass_seconds(len(rows))):
            for name, slopes, inputs in self._backward_pass(rows[part])[1]:
                samples[name].append(finite(_shares(slopes).mT @ inputs)[:, 0].cpu().numpy())
        for sample, (_, kept) in zip(map(np.concatenate, samples.values()), self._shapes, strict=True):
            matrix = _random_matrix(sample.shape[1], kept, random)
            spread = np.sqrt((sample @ matrix).var(axis=0).sum() * len(samples))
            is_constant = spread <= 1e-5 * np.abs(sample).max()  # Up to rounding, which must not be blown up.
            yield sample.mean(axis=0), matrix * (0.0 if is_constant else 1 / spread)

    def _factors(self, name: str, slopes: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        mean, matrix = self._fitted[name]
        return _shares(slopes), (inputs - mean) @ matrix

    def _summed(self, name: str, slopes: Tensor, inputs: Tensor) -> Tensor:
        """Pooling first spares a product for each position."""
        (mean, matrix), shares = self._fitted[name], _shares(slopes)
        return ((shares.mT @ inputs)[:, 0] - shares.sum(1) * mean) @ matrix

    def _errors(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return -self.network.loss.gradient(outputs, labels)


def _shares(slopes: Tensor) -> Tensor:
    """Each position's share of its row's Σ_t |δ_t|, as (rows, positions, 1). Padding has none."""
    return functional.normalize(slopes.square().sum(2, keepdim=True).sqrt(), p=1, eps=torch.finfo(slopes.dtype).tiny)


@dataclass(frozen=True, eq=False)
class TextProjection(NetworkProjection):
    """For a language model, with a wide random P and the few leading principal directions of the inputs as Q.

    A text's gradient has a term for each token. They differ most in their outputs, and random noise would drown the one
    term that matters. Whitening keeps common tokens from outweighing rare ones, and gives each layer a like say.
    """

    whitened: bool

    @property
    def key(self) -> tuple[object, ...]:
        return *super().key, self.whitened

    @cached_property
    def _shapes(self) -> list[Shape]:
        return _reduced_shapes([layer.shape for layer in self._layers], self.dimensions, _INPUT_DIRECTIONS)

    def _fit(self) -> Iterable[Sequence[Array]]:
        samples = self._sampled_factors()
        for number, layer in enumerate(track(self._layers, "Choosing the projections")):
            outputs, inputs = (np.concatenate(side) for side in zip(*samples.pop(layer.name), strict=True))
            (kept_outputs, kept_inputs), random = self._shapes[number], np.random.default_rng([self.seed, number])
            left = _random_matrix(outputs.shape[1], kept_outputs, random)
            directions = _spectrum(inputs).vectors[::-1][:kept_inputs].T
            others = random.standard_normal((len(directions), kept_inputs - directions.shape[1]), np.float32)
            right = _orthonormal(np.c_[directions, others])
            if self.whitened and outputs.any() and inputs.any():
                spectrum, damping = _spectrum(outputs), _DAMPING * np.square(outputs).sum() / outputs.shape[1]
                shrinkage = 1 - np.sqrt(damping / (spectrum.values + damping))
                left = (left - spectrum.vectors.T * shrinkage @ (spectrum.vectors @ left)) / np.sqrt(damping)
                right = right / (np.median(np.linalg.norm(inputs @ right, axis=1)) or 1)
            yield left, right

    def _sampled_factors(self) -> dict[str, list[tuple[Array, Array]]]:
        """For each layer and batch, δ and a at some tokens of some training rows."""
        network = self.network
        rows = network.train[spread_positions(len(network.train), _SAMPLED_TEXTS)]
        lengths, samples = row_lengths(rows.inputs), defaultdict(list)
        assert lengths is not None
        for part in track(network.batches(rows), "Sampling the gradients", network.pass_seconds(len(rows))):
            places = [spread_positions(length, _SAMPLED_TOKENS) for length in lengths[part]]
            chosen = np.repeat(np.arange(len(places)), list(map(len, places))), np.concatenate(places)
            for name, slopes, inputs in self._backward_pass(rows[part])[1]:
                samples[name].append((slopes[chosen].cpu().numpy(), inputs[chosen].cpu().numpy()))
        return samples


def _reduced_shapes(shapes: Sequence[Shape], dimensions: int, most_inputs: int | None = None) -> list[Shape]:
    """Of the layers' projected gradients. What a small layer cannot use goes to the larger ones."""
    reduced, left = {}, dimensions
    for done, number in enumerate(sorted(range(len(shapes)), key=lambda number: math.prod(shapes[number]))):
        outputs, inputs = shapes[number]
        cells = max(1, left // (len(shapes) - done))
        kept_inputs = min(inputs, cells, most_inputs or math.isqrt(cells))
        kept_outputs = min(outputs, cells // kept_inputs)
        reduced[number] = kept_outputs, min(inputs, cells // kept_outputs)
        left -= math.prod(reduced[number])
    return [reduced[number] for number in range(len(shapes))]


def _random_matrix(width: int, dimensions: int, random: np.random.Generator) -> Array:
    """(width, dimensions), with orthogonal columns. It loses nothing where the two are equal."""
    return _orthonormal(random.standard_normal((width, dimensions), np.float32)) * math.sqrt(width / dimensions)


def _spectrum(factors: Array) -> LowRankInverse:
    return leading_eigenvectors(lambda rows: rows @ factors.T @ factors, width=factors.shape[1], rank=_RANK, seed=0)


def _orthonormal(columns: Array) -> Array:
    basis, triangle = torch.linalg.qr(torch.tensor(columns))  # NumPy's takes double precision, and far longer.
    return np.asarray(torch.where(triangle.diagonal() < 0, -basis, basis).numpy())
