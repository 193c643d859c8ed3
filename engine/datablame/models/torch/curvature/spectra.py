"""The Gauss-Newton matrix of a network: in full, or as EK-FAC.

It stands in for the Hessian because it has no negative eigenvalues, and equals it for a linear model.

EK-FAC treats each layer alone. It takes the eigenvectors of the layer's input covariance and of its output
gradients' covariance as the basis, and the exact diagonal in that basis as the eigenvalues (George and others,
"Fast Approximate Natural Gradient Descent in a Kronecker-factored Eigenbasis", 2018). Parameters outside linear
and convolution layers are not rotated.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from datablame.models.devices import in_double
from datablame.models.torch.layers.per_row_gradients import ForwardPass
from datablame.models.torch.network import LOCK, Network, finite
from datablame.numerics.arrays import FLOPS, Array
from datablame.numerics.matrix_products import products
from datablame.numerics.row_gradients import Full, Outer, RowGradients, split
from datablame.progress import expect, track

MAX_BASIS = 4100
"""A side of a layer that is wider than this is not rotated, since its eigenvectors would take minutes."""
_MAX_SUMMED_CLASSES = 20
"""With more, one sampled label for each row stands for them all."""

Bases = tuple[Tensor | None, Tensor | None]


def transposed(bases: Bases) -> Bases:
    outputs, inputs = (None if basis is None else basis.T for basis in bases)
    return outputs, inputs


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A matrix as eigenvalues (P,) and an orthonormal basis: one for each side of each layer, or one for all."""

    values: Tensor
    shapes: Sequence[tuple[int, int]]
    by_layer: Sequence[Bases] = ()
    whole: Tensor | None = None

    def rotated(self, gradients: RowGradients) -> RowGradients:
        if self.whole is not None:
            return RowGradients([Full((gradients.flat() @ self.whole)[:, None])])
        return RowGradients(
            [piece.rotated(*bases) for piece, bases in zip(gradients.pieces, self.by_layer, strict=True)]
        )

    def solve(self, vectors: Tensor, weights: Tensor) -> Tensor:
        """The vectors times the matrix with this basis and `weights` for its eigenvalues."""
        if self.whole is not None:
            return (vectors @ self.whole * weights) @ self.whole.T
        inside = self.rotated(RowGradients([Full(part) for part in split(vectors, self.shapes)])).flat()
        back = map(transposed, self.by_layer)
        parts = split(inside.mul_(weights), self.shapes)
        return RowGradients([Full(part).rotated(*bases) for part, bases in zip(parts, back, strict=True)]).flat()


def exact(network: Network) -> Spectrum:
    def compute() -> dict[str, Array]:
        matrix = in_double(torch.diag(network.penalty))
        passes = _forward_passes(network, None, stage="Building the curvature", cells_each=network.layout.size)
        for forward_pass, roots in passes:
            for root in roots:
                rows = in_double(forward_pass.gradients(root).flat())
                matrix.addmm_(rows.T, rows)
        values, vectors = torch.linalg.eigh(finite(matrix))
        return {"values": values.clamp(min=0).cpu().numpy(), "vectors": vectors.cpu().numpy()}

    stored = network.cache.remember("exact curvature", compute)
    return Spectrum(network.tensor(stored["values"]), network.layout.shapes, whole=network.tensor(stored["vectors"]))


def ekfac(network: Network, seed: int) -> Spectrum:
    stored = network.cache.remember("ekfac", lambda: _fit_ekfac(network, seed))
    sides = {name: network.tensor(basis) for name, basis in stored.items()}
    return Spectrum(sides["values"], network.layout.shapes, _bases_by_layer(network, sides))


def _bases_by_layer(network: Network, sides: dict[str, Tensor]) -> list[Bases]:
    positions = range(len(network.layout.layers))
    return [(sides.get(f"outputs {position}"), sides.get(f"inputs {position}")) for position in positions]


def _fit_ekfac(network: Network, seed: int) -> dict[str, Array]:
    draws = np.random.default_rng(seed).random(len(network.train)) if _samples_labels(network) else None
    is_all_held = len(network.held_slices(len(network.train), _gradient_cells(network, draws))) == 1
    held: list[list[RowGradients]] | None = [] if is_all_held else None
    covariances = _covariances(network, draws, held)
    expect("Finding the curvature's directions", sum(10 * len(matrix) ** 3 for matrix in covariances.values()) / FLOPS)
    sides = {name: torch.linalg.eigh(finite(matrix))[1].to(network.like.dtype) for name, matrix in covariances.items()}
    bases = _bases_by_layer(network, {name: basis.to(network.like.device) for name, basis in sides.items()})
    # A penalty that differs within a layer is not diagonal in this basis, so each layer takes its largest.
    values = torch.cat([part.max().expand(part.numel()) for part in split(network.penalty, network.layout.shapes)])
    stage = "Correcting the curvature"
    if held is None:
        passes = _forward_passes(network, draws, stage=stage)
        batches = ([forward_pass.gradients(root) for root in roots] for forward_pass, roots in passes)
    for by_label in batches if held is None else track(held, stage):
        values += _squares(by_label, bases)
    return {name: tensor.cpu().numpy() for name, tensor in {**sides, "values": values}.items()}


def _covariances(network: Network, draws: Array | None, held: list[list[RowGradients]] | None) -> dict[str, Tensor]:
    """The Kronecker factors: the uncentred covariances of each hooked layer's inputs and output gradients.

    Each batch's gradients are added to `held`, if there is such a list, which spares the next step its own pass.
    """
    covariances: dict[str, Tensor] = {}

    def add(name: str, factors: Tensor) -> None:
        if 1 < factors.shape[-1] <= MAX_BASIS:
            columns = factors.flatten(0, 1).T
            product = products(columns, columns)
            if name in covariances:
                covariances[name] += product.to(covariances[name].device)
            else:
                covariances[name] = in_double(product)

    start = 0
    for forward_pass, roots in _forward_passes(network, draws, stage="Measuring the curvature"):
        by_label = [forward_pass.backward(root) for root in roots]
        if held is not None:
            held.append([backward_pass.gradients() for backward_pass in by_label])
        weights = network.train.weights[start : start + len(forward_pass.outputs)]
        start += len(weights)
        for position, layer in enumerate(network.layout.layers):
            if layer.hooked:
                inputs = forward_pass.factors(layer.name)
                if (weights != 1).any():
                    inputs = inputs * network.tensor(weights).sqrt()[:, None, None]
                add(f"inputs {position}", inputs)
                for backward_pass in by_label:
                    add(f"outputs {position}", backward_pass.by_position(layer.name))
    return covariances


def _squares(by_label: list[RowGradients], bases: Sequence[Bases]) -> Tensor:
    """The rotated gradients' squares, summed over rows and labels. A linear layer's input is rotated only once."""
    totals = []
    for position, (outputs, inputs) in enumerate(bases):
        pieces = [gradients.pieces[position] for gradients in by_label]
        outers = [piece for piece in pieces if isinstance(piece, Outer)]
        if outers:
            sizes = torch.stack([piece.rotated(outputs, None).g for piece in outers]).square().sum(0).sqrt()
            totals.append(Outer(sizes, outers[0].a).rotated(None, inputs).squares())
        else:
            totals.append(torch.stack([piece.rotated(outputs, inputs).squares() for piece in pieces]).sum(0))
    return torch.cat([total.flatten() for total in totals])


def _forward_passes(
    network: Network, draws: Array | None, *, stage: str, cells_each: int = 0
) -> Iterator[tuple[ForwardPass, list[Tensor]]]:
    """For each batch, its forward pass and the output vectors whose outer products make its weighted curvature."""
    train = network.train
    for part in track(network.slices(len(train), cells_each + _gradient_cells(network, draws)), stage):
        with LOCK:
            forward_pass = network.forward_pass(train[part])
            root_weights = network.tensor(train.weights[part]).sqrt()[:, None]
            roots = network.loss.hessian_roots(
                forward_pass.outputs, None if draws is None else network.tensor(draws[part])
            )
            yield forward_pass, [root * root_weights for root in roots]


def _gradient_cells(network: Network, draws: Array | None) -> int:
    """For one row, over the labels that are summed."""
    return network.layout.cells_per_row * (1 if draws is not None else network.output_count)


def _samples_labels(network: Network) -> bool:
    """Summing over the labels is exact, and costs a backward pass for each."""
    is_cheap = all(layer.outer for layer in network.layout.layers) or network.pass_seconds(len(network.train)) < 0.2
    return network.output_count > _MAX_SUMMED_CLASSES or not is_cheap
