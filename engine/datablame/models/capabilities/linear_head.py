"""A linear model with a known objective, converged, with what all its influence methods share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np

from datablame.data.rows import Rows
from datablame.errors import TooLargeError, listing
from datablame.models import agreement
from datablame.numerics.arrays import FLOPS, Array, Matrix, blocks, dense
from datablame.numerics.linear import exact_removal, removal
from datablame.numerics.linear.centring import Centring
from datablame.numerics.linear.inverse_hessian import InverseHessian, invert
from datablame.numerics.linear.iterative_inverse import PRECISE, IterativeInverse
from datablame.numerics.linear.newton import minimise
from datablame.numerics.losses import TargetLoss
from datablame.numerics.objective import MAX_PARAMETERS, Objective
from datablame.progress import expect, track
from datablame.remarks import Part, Remark
from datablame.store.cache import Cache

MAX_SHIFTS = 100_000_000
"""800 MB."""


@dataclass(frozen=True, eq=False)
class LinearHead:
    objective: Objective
    given_theta: Array
    """The parameters as the user's solver left them."""
    target_loss: TargetLoss
    """The loss that targets are scored by, in the label's own units."""
    design: Callable[[Rows], Matrix]
    """Any rows, in the columns of `objective.features`."""
    parameter_names: list[str]
    train: Rows
    cache: Cache
    fixed_part: str | None = None
    """What real retraining would fit again and this objective holds fixed, if anything."""
    only_selects: bool = False
    """Whether that part does nothing but choose columns."""
    stands_in: str | None = None
    """What this head is, where it is not the user's model but a refit with a penalty."""
    terms: Callable[[Rows], tuple[Array, Array]] = attrgetter("labels", "weights")
    """The labels and weights with which any rows would enter the objective."""
    can_retrain: bool = True
    centring: Centring | None = None
    """How the objective's columns differ from the model's, if they do."""
    forms_hessian: bool = False
    """Whether to form the Hessian even where conjugate gradient is quicker."""

    def in_model_columns(self, theta: Array) -> Array:
        """Parameters (..., d, C) of the objective, or changes in them, as the user's model has them."""
        return theta if self.centring is None else self.centring.restore(theta)

    def in_objective_columns(self, theta: Array) -> Array:
        return theta if self.centring is None else self.centring.apply(theta)

    @cached_property
    def _solved(self) -> dict[str, Array]:
        def solve() -> dict[str, Any]:
            expect("Converging the model", self.solving_seconds())
            solution = minimise(self.objective, self.given_theta, for_inverse=True)
            theta, curvature = solution.theta if solution.converged else self.given_theta, solution.curvature
            if self.is_wide:
                return {"theta": theta, "converged": solution.converged}
            if isinstance(curvature, InverseHessian):
                inverse = curvature
            else:
                inverse = invert(self.objective, theta, curvature if isinstance(curvature, np.ndarray) else None)
            flat = inverse.flat_directions
            return {"theta": theta, "converged": solution.converged, "inverse": inverse.matrix, "flat": flat}

        return self.cache.remember("optimum", solve)

    @cached_property
    def optimum(self) -> removal.Optimum:
        solved = self._solved
        if self.is_wide:
            return removal.Optimum(self.objective, solved["theta"], IterativeInverse(self.objective, solved["theta"]))
        return removal.Optimum(self.objective, solved["theta"], InverseHessian(solved["inverse"], int(solved["flat"])))

    @property
    def is_wide(self) -> bool:
        return self.objective.is_wide(self.given_theta) and not self.forms_hessian

    @cached_property
    def most_exact(self) -> "LinearHead":
        """This head with its Hessian formed, if that fits in memory, for questions that ask for exact answers."""
        if not self.is_wide or self.given_theta.size > MAX_PARAMETERS or self.objective.interpolates:
            return self
        return replace(self, forms_hessian=True, cache=self.cache.within("dense Hessian"))

    def first_order(self, pull: Array, targets: Rows, shares: Array | None, tolerance: float = PRECISE) -> Array:
        """g*ᵀ H⁻¹ J_iᵀ u_i at one solve for each target, or with `shares` at one precise one for their mean."""
        features = self.design(targets)
        if shares is not None:
            return self.first_order_of_mean(pull, features, targets.labels, shares)
        slopes = self.target_loss.gradient(features @ self.optimum.theta, targets.labels)
        return self.moves_along(slopes, features, pull, tolerance)

    def first_order_of_mean(self, pull: Array, features: Matrix, labels: Array, shares: Array) -> Array:
        """The same with `shares`, for targets whose `design` is at hand."""
        slopes = self.target_loss.gradient(features @ self.optimum.theta, labels)
        solved = self.optimum.inverse.solve((features.T @ (shares[:, None] * slopes))[None])
        return removal.gradient_products(self.objective, pull, solved)

    def moves_along(self, directions: Array, features: Matrix, pull: Array, tolerance: float) -> Array:
        """How far each row's pull moves the outputs of these features, each in its direction: (targets, rows)."""
        inverse, seconds = self.optimum.inverse, 0.0
        solve: Callable[[Array], Array] = inverse.solve
        if isinstance(inverse, IterativeInverse):
            seconds = len(directions) * self.solving_seconds() / 10
            expect("Scoring the rows", seconds)
            inverse = inverse.given(seconds / 2)
            solve, single = partial(inverse.solve, tolerance=tolerance), inverse.is_single(tolerance)
        else:
            single = inverse.matrix.dtype == np.float32
        scores = np.empty((len(directions), len(pull)))
        parts = blocks(len(directions), max(self.given_theta.size, len(pull) // 5))
        for part in track(parts, "Scoring the rows", seconds):
            solved = solve(dense(features[part])[:, :, None] * directions[part, None, :])
            removal.gradient_products(self.objective, pull, solved, out=scores[part], single=single)
        return scores

    @property
    def converged(self) -> bool:
        return bool(self._solved["converged"])

    @cached_property
    def steps(self) -> removal.Steps:
        entry: dict[str, Any] = self.cache.remember("steps", lambda: vars(removal.newton_steps(self.optimum)))
        return removal.Steps(**entry)

    def solving_seconds(self) -> float:
        """The rough cost of `optimum`."""
        if self.is_wide:
            return self.objective.iterating_seconds(self.given_theta, solves=5)
        return 3 * self.objective.hessian_seconds(self.given_theta)

    def exact_seconds(self) -> float:
        """The rough cost of `exact_shifts`, before any of it is cached: about three passes over the data a row."""
        objective, theta, count = self.objective, self.given_theta, len(self.train)
        if self.is_wide:
            return count * self.solving_seconds()
        if objective.is_quadratic:
            return objective.hessian_seconds(theta)
        together = 3 * count**2 * (4 * theta.size / FLOPS + 6e-9 * theta.shape[1])
        is_smooth = not objective.has_corner and not objective.l1.any()
        return float(together if is_smooth else together + count * (objective.hessian_seconds(theta) + 5e-4))

    def exact_shifts(self, warnings: list[Remark]) -> Array:
        """θ without each row minus θ, (n, d, C). Blocks are cached one by one, so stopped work resumes."""
        self.refuse_too_many_shifts()
        row_blocks = blocks(len(self.train), max(self.given_theta.size, 8000))
        if self.objective.is_quadratic and not self.is_wide:  # The closed form is quicker than the cache.
            solved = [self._exact_block(rows) for rows in row_blocks]
        else:
            by_start = {rows.start: self.cache.get(("exact", rows.start)) for rows in row_blocks}
            missing = [rows for rows in row_blocks if by_start[rows.start] is None]
            seconds = self.exact_seconds() * len(missing) / len(row_blocks)
            for rows in track(missing, "Refitting without each row", seconds):
                by_start[rows.start] = self.cache.put(("exact", rows.start), self._exact_block(rows))
            solved = [block for block in by_start.values() if block is not None]
        if unconverged := sum(int((~block["converged"]).sum()) for block in solved):
            warnings.append(
                Remark.warning("method", f"{unconverged:,} of the refits did not converge, so their scores are rough.")
            )
        return np.concatenate([block["shifts"] for block in solved])

    def _exact_block(self, rows: slice) -> dict[str, Array]:
        shifts, converged = exact_removal.exact_shifts(self.optimum, self.steps, np.arange(rows.start, rows.stop))
        return {"shifts": shifts, "converged": converged}

    def refuse_too_many_shifts(self) -> None:
        if len(self.train) * self.given_theta.size > MAX_SHIFTS:
            raise TooLargeError(
                f"{len(self.train):,} rows by {self.given_theta.size:,} parameters is more than {MAX_SHIFTS:,} "
                "numbers; use the method newton-step, or ask for the parameter change of fewer rows."
            )

    @cached_property
    def outputs(self) -> Array:
        """The converged model's outputs on the training rows."""
        return np.asarray(self.objective.features @ self.optimum.theta)

    def own_loss_changes(self, moves: Array) -> Array:
        labels = self.train.labels
        return np.asarray(
            self.target_loss.value(self.outputs + moves, labels) - self.target_loss.value(self.outputs, labels)
        )

    def caveats(self, exact: bool = False) -> list[Remark]:
        """What a reader of any result from this head should know."""
        inverse, sentences = self.optimum.inverse, []
        if not self.converged:
            sentences.append(
                "The objective has no optimum that could be reached, as when classes separate perfectly with no "
                "penalty, so these scores are unreliable; add a penalty and fit the model again."
            )
        if flat := inverse.flat_directions:
            directions = "direction" if flat == 1 else "directions"
            sentences.append(
                f"Damping was used in {flat} {directions} that the data does not determine (duplicated, constant or "
                "collinear features), so the parameters are not unique."
            )
        if isinstance(inverse, IterativeInverse) and inverse.shortfalls:
            sentences.append(
                f"Conjugate gradient stopped with {max(inverse.shortfalls):.1g} of its residual left, so these scores "
                "may be rough; scale the features or raise the penalty."
            )
        if self.stands_in is not None:
            to_outputs, penalty = self.train.target_type.outputs_from_scores, self.objective.l2[0]
            given = to_outputs(self.objective.features @ self.given_theta)
            closeness = agreement.in_words(to_outputs(self.outputs), given)
            sentences.append(
                f"This explains {self.stands_in}, refitted with an L2 penalty of {penalty:.2g}: {closeness}."
            )
        if self.fixed_part is not None:
            remedy = "; the method loo retrains that too" if self.can_retrain else ""
            sentences.append(f"This estimate holds {self.fixed_part} fixed{remedy}.")
        if self.objective.has_corner and not exact:
            sentences.append("The hinge loss has a corner, so one step is a rough guide; the method loo is exact.")
        return [Remark.warning("method", sentence) for sentence in sentences]

    def lone_rows(self, *if_estimated: Part) -> list[Remark]:
        """What a reader of a result that rests on leverage should know, with any advice on how to make it exact."""
        if self.steps.error:
            estimated = (
                f"With {self.given_theta.size:,} parameters, each row's leverage is estimated from part of the "
                f"Hessian. On a few rows that were solved in full, a step's size was off by {self.steps.error:.0%} on "
                "average. Its direction is not checked, so single scores can be further off."
            )
            return [Remark.warning("method", estimated, *(() if self.most_exact is self else if_estimated))]
        alone = self.train.ids[self.steps.has_full_leverage]
        arbitrary = (
            f"Rows with leverage 1 ({listing(alone, 5)}) alone determine a parameter, as the only row of a category "
            "does, so the model without them is not unique and their scores are arbitrary."
        )
        return [] if alone.empty else [Remark.warning("method", arbitrary)]
