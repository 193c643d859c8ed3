"""Products by the damped inverse of a network's curvature, (G + λ)⁻¹ v, by each solver."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from datablame.errors import TooLargeError
from datablame.models.torch import curvature
from datablame.models.torch.curvature import Spectrum
from datablame.models.torch.network import Network, Quantity, finite
from datablame.numerics import solvers
from datablame.numerics.arrays import Array
from datablame.numerics.objective import MAX_PARAMETERS
from datablame.progress import expect, track

EXACT_UP_TO = 1500
"""With no more parameters than this, the exact solver is the default."""

_LISSA_ROWS = 256
_TOLERANCE = 1e-6
_CONVERGED = 1e-2


@dataclass(eq=False)
class Inverse:
    network: Network
    stated_solver: str | None
    stated_damping: float | None
    iterations: int
    seed: int
    residuals: list[float] = field(default_factory=list)

    @property
    def solver(self) -> str:
        return self.stated_solver or ("exact" if self.network.layout.size <= EXACT_UP_TO else "ekfac")

    def __post_init__(self) -> None:
        if self.solver == "exact" and (size := self.network.layout.size) > MAX_PARAMETERS:
            raise TooLargeError(
                f"The exact solver takes up to {MAX_PARAMETERS:,} parameters, and here are {size:,}; choose ekfac "
                "or cg, or fewer layers."
            )

    @cached_property
    def spectrum(self) -> Spectrum:
        """The curvature itself, or EK-FAC, which the iterative solvers take their damping and their start from."""
        return (curvature.exact if self.solver == "exact" else curvature.ekfac)(self.network, self.seed)

    @cached_property
    def damping(self) -> float:
        """A net is not at an optimum, and training never explored its flat directions: they get the mean eigenvalue."""
        mean = float(self.spectrum.values.mean()) or 1.0
        if self.stated_damping is None and not self.network.is_convex:
            return mean
        return max(self.stated_damping or 0.0, 1e-12 * mean)

    def solve(self, vectors: Tensor) -> Tensor:
        direct = partial(self.spectrum.solve, damping=self.damping)
        if self.solver in ("exact", "ekfac"):
            return direct(vectors)
        expect("Solving", self.seconds(len(vectors)))
        if self.solver == "cg":
            solved = solvers.conjugate_gradient(self._product, direct, vectors, _TOLERANCE, self.iterations)
        else:
            solved = solvers.lissa(self._sampled_products(), vectors, self._lissa_scale, self.iterations)
        self.residuals.append(solvers.worst_residual(self._product, direct, solved, vectors))
        return solved  # type: ignore[no-any-return]

    def own(self, as_target: Quantity = "loss", as_row: Quantity = "objective", direct: bool = False) -> Array:
        """Each training row with itself. `direct` asks for the spectrum's answer, whatever the solver."""
        network, found = self.network, []
        direct = direct or self.solver in ("exact", "ekfac")
        metric, size = 1 / (self.spectrum.values + self.damping), network.layout.size
        parts = network.parts(
            len(network.train), network.layout.cells_per_row if direct and self.solver != "exact" else 8 * size
        )
        for part in track(
            parts,
            "Scoring the rows",
            3 * network.pass_seconds(len(network.train)) if direct else self.seconds(len(network.train)),
        ):
            left, right = (
                network.gradients(network.train[part], as_target),
                network.gradients(network.train[part], as_row),
            )
            if direct:
                rotated = self.spectrum.rotated(right)
                found.append((rotated if as_target == as_row else self.spectrum.rotated(left)).inner(rotated, metric))
            else:
                found.append((self.solve(left.flat()) * right.flat()).sum(1))
        return finite(torch.cat(found)).cpu().double().numpy()

    def seconds(self, vectors: int) -> float:
        rows = min(len(self.network.train), _LISSA_ROWS) if self.solver == "lissa" else len(self.network.train) / 4
        return self.iterations * self.network.pass_seconds(rows * vectors)

    def notes(self) -> list[str]:
        reached = f" It reached a relative residual of {max(self.residuals):.1g}." if self.residuals else ""
        return [
            f"Solver {self.solver}, on {self.network.layout.size:,} parameters with a damping of "
            f"{self.damping:.2g}.{reached}"
        ]

    def warnings(self) -> list[str]:
        if max(self.residuals, default=0.0) <= (_CONVERGED if self.solver == "cg" else 10 * _CONVERGED):
            return []
        return [
            f"The solver {self.solver} did not converge (relative residual {max(self.residuals):.2g}), so the "
            "scores are rough; raise iterations or damping, or choose another solver."
        ]

    def _product(self, vectors: Tensor, rows: Array | None = None) -> Tensor:
        train = self.network.train
        curved = self.network.gauss_newton(vectors, None if rows is None else train[rows])
        return (
            curved * (1 if rows is None else len(train) / len(rows)) + (self.network.penalty + self.damping) * vectors
        )

    def _sampled_products(self) -> Iterator[solvers.Product]:
        random, count = np.random.default_rng(self.seed), len(self.network.train)
        while True:
            yield partial(self._product, rows=random.choice(count, min(count, _LISSA_ROWS), replace=False))

    @cached_property
    def _lissa_scale(self) -> float:
        """Above the largest eigenvalue of the batches that are drawn, so that the series cannot blow up."""
        start = self.network.tensor(np.random.default_rng(self.seed).normal(size=(1, self.network.layout.size)))
        products = [product for product, _ in zip(self._sampled_products(), range(3), strict=False)]
        return 1.5 * max(solvers.largest_eigenvalue(product, start) for product in (self._product, *products))
