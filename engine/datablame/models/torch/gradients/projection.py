"""Per-row gradients in a few thousand dimensions, without ever forming them.

A linear layer's gradient is Σ_t δ_t a_tᵀ over the positions t, with a the layer's input and δ its output's gradient.
With a matrix for each side, it is projected as Σ_t (P δ_t)(Q a_t)ᵀ.

Choe and others, "What is Your Data Worth to GPT?", arXiv 2405.13954.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from datablame.data.row_sources import row_lengths, spread_positions
from datablame.data.rows import Rows
from datablame.models.capabilities.gradients import Quantity
from datablame.models.capabilities.projections import Projected
from datablame.models.text_input import COUNTED, Token, TokenSource
from datablame.models.torch.layers.parameter_layout import Layer
from datablame.models.torch.layers.per_row_gradients import ForwardPass
from datablame.models.torch.network import LOCK, EncodedRows, Network, finite, in_order
from datablame.numerics.arrays import Array
from datablame.numerics.low_rank_inverse import LowRankInverse, leading_eigenvectors
from datablame.numerics.matrix_products import products
from datablame.progress import track
from datablame.remarks import Remark

WHOLE_TEXT = Token("(the whole text)", None)
"""Stands for the layers that see a text only after it has been pooled."""
_SAMPLED_ROWS, _SAMPLED_TOKENS = 64, 24
"""A language model's projection is fitted to about 1,500 tokens, ten for each eigenvector that it needs."""
_INPUT_DIRECTIONS, _RANK, _DAMPING = 4, 128, 0.3
"""Of that projection: the inputs that it keeps, and its whitening's eigenvectors and damping, the last as a share of
the mean eigenvalue. `benchmarks/planted_facts.py` shows a change in any."""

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

    def projection(self, dimensions: int, *, seed: int, whitened: bool) -> "NetworkProjection":
        return NetworkProjection(self.network, dimensions, seed, writes=self.writes, whitened=whitened and self.writes)


@dataclass(frozen=True, eq=False)
class NetworkProjection:
    network: Network
    dimensions: int
    seed: int
    _: KW_ONLY
    writes: bool
    whitened: bool

    @property
    def _layers(self) -> list[Layer]:
        return [layer for layer in self.network.layout.layers if layer.hooked]

    @cached_property
    def _shapes(self) -> list[Shape]:
        shapes = [layer.shape for layer in self._layers]
        return reduced_shapes(shapes, self.dimensions, writes=self.writes)

    @cached_property
    def _matrices(self) -> dict[str, list[Tensor]]:
        """For each layer, P and Q."""
        key = ("projection", self.dimensions, self.seed, self.whitened)
        stored = self.network.cache.remember(key, self._text_matrices if self.writes else self._random_matrices)
        return {
            layer.name: [self.network.tensor(stored[f"{number} {side}"]) for side in range(2)]
            for number, layer in enumerate(self._layers)
        }

    def _random_matrices(self) -> dict[str, Array]:
        random = np.random.default_rng(self.seed)
        return {
            f"{number} {side}": random_matrix(layer.shape[side], shape[side], random)
            for number, (layer, shape) in enumerate(zip(self._layers, self._shapes, strict=True))
            for side in range(2)
        }

    def _text_matrices(self) -> dict[str, Array]:
        samples = self._sampled_factors()
        matrices: dict[str, Array] = {}
        for number, layer in enumerate(track(self._layers, "Choosing the projections")):
            outputs, inputs = (np.concatenate(side) for side in zip(*samples.pop(layer.name), strict=True))
            pair = for_texts(outputs, inputs, self._shapes[number], whitened=self.whitened, seed=[self.seed, number])
            matrices |= {f"{number} {side}": matrix for side, matrix in enumerate(pair)}
        return matrices

    def _sampled_factors(self) -> dict[str, list[tuple[Array, Array]]]:
        """For each layer and batch, δ and a at some tokens of some training rows."""
        network = self.network
        rows = network.train[spread_positions(len(network.train), _SAMPLED_ROWS)]
        lengths, samples = row_lengths(rows.inputs), defaultdict(list)
        assert lengths is not None
        for part in track(network.batches(rows), "Sampling the gradients", network.pass_seconds(len(rows))):
            forward_pass, slopes = self._backward_pass(rows[part], "margin")
            places = [spread_positions(length, _SAMPLED_TOKENS) for length in lengths[part]]
            chosen = np.repeat(np.arange(len(places)), list(map(len, places))), np.concatenate(places)
            for name, outputs in slopes.items():
                samples[name].append((outputs[chosen].cpu().numpy(), forward_pass.factors(name)[chosen].cpu().numpy()))
        return samples

    def prepare(self) -> None:
        _ = self._matrices

    @property
    def size(self) -> int:
        return sum(map(math.prod, self._shapes))

    @property
    def order(self) -> Array:
        lengths = row_lengths(self.network.train.inputs)
        return np.arange(len(self.network.train)) if lengths is None else np.argsort(-lengths, kind="stable")

    def notes(self) -> list[Remark]:
        covered = sum(math.prod(layer.shape) for layer in self._layers)
        note = Remark.note("method", f"The gradients in {covered:,} parameters are kept in {self.size:,} dimensions.")
        if covered == self.network.layout.size:
            return [note]
        left_out = self.network.layout.size - covered
        reason = "the index reads only linear and convolution layers that take the rows in order"
        return [note, Remark.note("method", f"Another {left_out:,} are left out, since {reason}.")]

    def of_train(self, positions: Array) -> Projected:
        return self._projected(self.network.train[positions], "margin")

    def of_targets(self, targets: Rows) -> Array:
        return self._projected(self.network.encoded(targets), "loss").gradients

    def times_gram(self, rows: Array, blocks: Iterable[Array]) -> Array:
        left = self.network.tensor(rows).float()
        total = torch.zeros_like(left)
        for block in blocks:
            right = self.network.tensor(block).float()
            total.addmm_(products(left, right), right)
        return total.cpu().numpy()

    def margin_errors(self, outputs: Array, positions: Array, temperature: float) -> Array:
        network = self.network
        labels = torch.tensor(network.train.labels[positions])
        return np.asarray(network.loss.margin_error(torch.tensor(outputs).double(), labels, temperature).numpy())

    def by_token(self, position: int, vector: Array) -> tuple[Sequence[Token], Array]:
        """A language model's position is credited to the token that it predicts, if that one counts."""
        source = self.network.train.inputs
        assert isinstance(source, TokenSource)
        tokens = source.tokens(position)
        parts, pooled = np.zeros(len(tokens)), 0.0
        pieces = self.network.tensor(vector).split([math.prod(shape) for shape in self._shapes])
        _, factors = self._factors(self.network.train[np.array([position])], "margin")
        for (outputs, inputs), piece in zip(factors, pieces, strict=True):
            by_position = (outputs[0] @ piece.reshape(outputs.shape[-1], -1) * inputs[0]).sum(1).cpu().numpy()
            if len(by_position) % (length := max(len(tokens), 2)) == 0:
                parts += by_position.reshape(-1, length).sum(0)[: len(tokens)]
            else:
                pooled += float(by_position.sum())
        if self.writes:
            predicts_next = source.read(np.array([position]))[0, COUNTED, 1 : len(tokens)]
            parts[:] = np.bincount(np.arange(len(tokens)) + np.r_[predicts_next, 0], parts, len(tokens))
        return ([*tokens, WHOLE_TEXT], np.r_[parts, pooled]) if pooled else (tokens, parts)

    def _projected(self, rows: EncodedRows, of: Quantity) -> Projected:
        batches, gradients, outputs = self.network.batches(rows), [], []
        for part in batches:
            batch_outputs, factors = self._factors(rows[part], of)
            gradients.append(torch.cat([(left.mT @ right).flatten(1) for left, right in factors], 1))
            outputs.append(batch_outputs)
        return Projected(*(finite(in_order(parts, batches)).cpu().numpy() for parts in (gradients, outputs)))

    def _factors(self, rows: EncodedRows, of: Quantity) -> tuple[Tensor, Iterator[tuple[Tensor, Tensor]]]:
        """The outputs, and for each layer P δ and Q a, both (rows, positions, dimensions)."""
        forward_pass, slopes = self._backward_pass(rows, of)
        factors = (
            (slopes[name] @ left, forward_pass.factors(name) @ right) for name, (left, right) in self._matrices.items()
        )
        return forward_pass.outputs, factors

    def _backward_pass(self, rows: EncodedRows, of: Quantity) -> tuple[ForwardPass, dict[str, Tensor]]:
        with LOCK:
            forward_pass = self.network.forward_pass(rows)
            return forward_pass, forward_pass.output_gradients(self.network.wrt_outputs(forward_pass.outputs, rows, of))


# For a class or a number, P and Q are random and of like size. A text's gradient has a term for each token, which
# differ most in their outputs, and random noise would drown the one term that matters. So a language model gets a wide
# random matrix for the outputs, and the few leading principal directions of the inputs.


def reduced_shapes(shapes: Sequence[Shape], dimensions: int, *, writes: bool) -> list[Shape]:
    """Of the layers' projected gradients. What a small layer cannot use goes to the larger ones."""
    reduced, left = {}, dimensions
    for done, number in enumerate(sorted(range(len(shapes)), key=lambda number: math.prod(shapes[number]))):
        outputs, inputs = shapes[number]
        cells = max(1, left // (len(shapes) - done))
        kept_inputs = min(inputs, cells, _INPUT_DIRECTIONS if writes else math.isqrt(cells))
        kept_outputs = min(outputs, cells // kept_inputs)
        reduced[number] = kept_outputs, min(inputs, cells // kept_outputs)
        left -= math.prod(reduced[number])
    return [reduced[number] for number in range(len(shapes))]


def random_matrix(width: int, dimensions: int, random: np.random.Generator) -> Array:
    """(width, dimensions), with orthogonal columns. It loses nothing where the two are equal."""
    return _orthonormal(random.standard_normal((width, dimensions), np.float32)) * math.sqrt(width / dimensions)


def for_texts(outputs: Array, inputs: Array, shape: Shape, *, whitened: bool, seed: Sequence[int]) -> list[Array]:
    """From a sample of the layer's two factors, each (tokens, width).

    Whitening keeps common tokens from outweighing rare ones, and gives each layer a like say.
    """
    random = np.random.default_rng(seed)
    left = random_matrix(outputs.shape[1], shape[0], random)
    directions = _spectrum(inputs).vectors[::-1][: shape[1]].T
    others = random.standard_normal((len(directions), shape[1] - directions.shape[1]), np.float32)
    right = _orthonormal(np.c_[directions, others])
    if not whitened or not outputs.any() or not inputs.any():
        return [left, right]
    spectrum, damping = _spectrum(outputs), _DAMPING * np.square(outputs).sum() / outputs.shape[1]
    shrinkage = 1 - np.sqrt(damping / (spectrum.values + damping))
    left = (left - spectrum.vectors.T * shrinkage @ (spectrum.vectors @ left)) / np.sqrt(damping)
    return [left, right / (np.median(np.linalg.norm(inputs @ right, axis=1)) or 1)]


def _spectrum(factors: Array) -> LowRankInverse:
    return leading_eigenvectors(lambda rows: rows @ factors.T @ factors, width=factors.shape[1], rank=_RANK, seed=0)


def _orthonormal(columns: Array) -> Array:
    basis, triangle = np.linalg.qr(columns)
    return np.asarray(np.where(triangle.diagonal() < 0, -basis, basis))
