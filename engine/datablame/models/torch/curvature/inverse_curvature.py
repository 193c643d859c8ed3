"""Products by the damped inverse of a network's curvature, (G + λ)⁻¹ v, by each solver."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from datablame.data.rows import Rows
from datablame.errors import TooLargeError
from datablame.models.capabilities.gradients import Quantity
from datablame.models.torch.curvature import spectra
from datablame.models.torch.curvature.inverse_eigenvalues import InverseEigenvalues
from datablame.models.torch.curvature.spectra import Spectrum
from datablame.models.torch.gradients import gradient_dots
from datablame.models.torch.network import EncodedRows, Network, as_array
from datablame.numerics import iterative_solvers
from datablame.numerics.arrays import Array
from datablame.numerics.objective import MAX_PARAMETERS
from datablame.progress import expect, track
from datablame.remarks import Remark, Remedy

EXACT_UP_TO = 1500
"""With no more parameters than this, the exact solver is the default, as it takes about a second."""

_STAGE = "Scoring the rows"
_MANY_TARGETS = 5
"""From here, rotating each training row's gradient once is cheaper than forming each target's in full."""
_LISSA_ROWS = 256
"""In each of its products. Fewer make the series noisy, and more only cost time."""
_TOLERANCE = 1e-6
"""About what single precision can reach."""
_CONVERGED = 1e-2
"""A relative residual above which the result warns. LiSSA samples its rows, so it is allowed ten times this."""


@dataclass(eq=False)
class InverseCurvature:
    network: Network
    seed: int
    user_solver: str | None = None
    user_damping: float | None = None
    iterations: int = 0
    residuals: list[float] = field(default_factory=list)
    """The relative residual that each iterative solve has reached."""

    def __post_init__(self) -> None:
        size = self.network.layout.size
        if self.solver == "exact" and size > MAX_PARAMETERS:
            raise TooLargeError(
                f"The exact solver takes up to {MAX_PARAMETERS:,} parameters, and here are {size:,}; choose ekfac "
                "or cg, or fewer layers."
            )

    @property
    def solver(self) -> str:
        if self.user_solver:
            return self.user_solver
        return "exact" if self.network.layout.size <= EXACT_UP_TO else "ekfac"

    @property
    def is_iterative(self) -> bool:
        return self.solver in ("cg", "lissa")

    @cached_property
    def spectrum(self) -> Spectrum:
        """The curvature itself, or EK-FAC, which the iterative solvers take their damping and their start from."""
        if self.solver == "exact":
            return spectra.exact(self.network)
        return spectra.ekfac(self.network, self.seed)

    @cached_property
    def damping(self) -> float:
        """A net is not at an optimum, and training never explored its flat directions: they get the mean eigenvalue."""
        mean = float(self.spectrum.values.mean()) or 1.0
        if self.user_damping is None and not self.network.is_convex:
            return mean
        return max(self.user_damping or 0.0, 1e-12 * mean)

    @cached_property
    def _inverse(self) -> InverseEigenvalues:
        return InverseEigenvalues(self.network, self.spectrum, self.damping)

    def solve(self, vectors: Tensor) -> Tensor:
        """(G + λ)⁻¹ v for vectors (k, P)."""
        direct = partial(self.spectrum.solve, weights=self._inverse.values)
        if not self.is_iterative:
            return direct(vectors)
        expect("Solving")
        if self.solver == "cg":
            solved, _ = iterative_solvers.conjugate_gradient(
                lambda some, _: self._product(some), direct, vectors, tolerance=_TOLERANCE, iterations=self.iterations
            )
        else:
            solved = iterative_solvers.lissa(
                self._sampled_products(), vectors, scale=self._lissa_scale, steps=self.iterations
            )
        self.residuals.append(iterative_solvers.worst_residual(self._product, direct, x=solved, b=vectors))
        return torch.as_tensor(solved)

    def dots(self, targets: Rows, shares: Array | None, *, of_targets: Quantity, of_rows: Quantity) -> Array:
        network = self.network
        encoded = network.encoded(targets)
        if self.solver == "ekfac" and shares is None and len(targets) >= _MANY_TARGETS:
            return self._dots_in_eigenbasis(encoded, of_targets, of_rows)
        train = network.train
        scores = network.zero_scores(len(targets) if shares is None else 1)
        train_slices = network.slices(len(train))
        copies = 16 if self.is_iterative else 2
        for part, vectors in network.target_vectors(encoded, shares, copies=copies, of=of_targets):
            solved = self.solve(vectors)
            for rows in track(train_slices, _STAGE):
                scores[part, rows] = network.gradients(train[rows], of_rows).against(solved)
        return as_array(scores)

    def _dots_in_eigenbasis(self, targets: EncodedRows, of_targets: Quantity, of_rows: Quantity) -> Array:
        """EK-FAC for many targets, whose linear layers stay factored."""
        network, inverse = self.network, self._inverse
        scores = network.zero_scores(len(targets))
        gradient_dots.add_all_pairs(
            scores,
            network,
            lambda part: inverse.as_targets(network.gradients(targets[part], of_targets)),
            lambda rows: inverse.as_rows(network.gradients(network.train[rows], of_rows)),
            cells=(inverse.cells_per_target, network.layout.cells_per_row),
        )
        return as_array(scores)

    def self_dots(self, *, of_targets: Quantity, of_rows: Quantity) -> Array:
        if not self.is_iterative:
            return self._self_dots_in_eigenbasis(of_targets, of_rows)
        network = self.network
        slices = network.slices(len(network.train), 8 * network.layout.size)
        scores = []
        for part in track(slices, _STAGE):
            solved = self.solve(network.gradients(network.train[part], of_targets).flat())
            scores.append((solved * network.gradients(network.train[part], of_rows).flat()).sum(1))
        return as_array(torch.cat(scores))

    def _self_dots_in_eigenbasis(self, of_targets: Quantity, of_rows: Quantity) -> Array:
        network, spectrum = self.network, self.spectrum
        metric = self._inverse.values
        extra_cells = 8 * network.layout.size if self.solver == "exact" else network.layout.cells_per_row
        slices = network.slices(len(network.train), extra_cells)
        scores = []
        for part in track(slices, _STAGE):
            rows = network.train[part]
            right = spectrum.rotated(network.gradients(rows, of_rows))
            left = right if of_targets == of_rows else spectrum.rotated(network.gradients(rows, of_targets))
            scores.append(left.inner(right, metric))
        return as_array(torch.cat(scores))

    def squared_norms(self) -> Array:
        def compute() -> dict[str, Array]:
            return {"values": self._self_dots_in_eigenbasis("objective", "objective")}

        key = ("squared norms", self.solver == "exact", self.damping)
        return self.network.cache.remember(key, compute)["values"]

    def notes(self) -> list[Remark]:
        note = f"Solver {self.solver}, on {self.network.layout.size:,} parameters with a damping of {self.damping:.2g}."
        if self.residuals:
            note += f" It reached a relative residual of {max(self.residuals):.1g}."
        return [Remark.note("method", note)]

    def warnings(self) -> list[Remark]:
        allowed = _CONVERGED if self.solver == "cg" else 10 * _CONVERGED
        if max(self.residuals, default=0.0) <= allowed:
            return []
        return [
            Remark.warning(
                "method",
                f"The solver {self.solver} did not converge (relative residual {max(self.residuals):.2g}), so the "
                "scores are rough; choose another solver, or to give it more steps, ",
                Remedy("iterations"),
                ".",
            )
        ]

    def _product(self, vectors: Tensor, positions: Array | None = None) -> Tensor:
        """(G + λ) v, with G estimated from the rows at `positions` if there are any."""
        network = self.network
        rows = network.train if positions is None else network.train[positions]
        product = network.gauss_newton(vectors, rows) * (len(network.train) / len(rows))
        return product + (network.penalty + self.damping) * vectors

    def _sampled_products(self) -> Iterator[iterative_solvers.Product]:
        random = np.random.default_rng(self.seed)
        count = len(self.network.train)
        while True:
            yield partial(self._product, positions=random.choice(count, min(count, _LISSA_ROWS), replace=False))

    @cached_property
    def _lissa_scale(self) -> float:
        """Above the largest eigenvalue of the batches that are drawn, so that the series cannot blow up."""
        start = self.network.tensor(np.random.default_rng(self.seed).normal(size=(1, self.network.layout.size)))
        products = [self._product, *islice(self._sampled_products(), 3)]
        return 1.5 * max(iterative_solvers.largest_eigenvalue(product, start) for product in products)
