"""A linear model with a known objective, converged, with what all its influence methods share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from datablame.data.rows import Rows
from datablame.errors import TooLargeError, listing
from datablame.models import agreement
from datablame.numerics import exact_removal, removal
from datablame.numerics.arrays import Array, Matrix, blocks, dense
from datablame.numerics.centring import Centring
from datablame.numerics.inverse_hessian import InverseHessian, invert
from datablame.numerics.iterative_inverse import IterativeInverse
from datablame.numerics.losses import Measure
from datablame.numerics.newton import minimise
from datablame.numerics.objective import Objective, is_wide
from datablame.progress import expect, track
from datablame.store.cache import Cache

MAX_SHIFTS = 100_000_000


@dataclass(frozen=True, eq=False)
class LinearHead:
    objective: Objective
    given_theta: Array
    """The parameters as the user's solver left them."""
    measure: Measure
    """The loss that targets are scored by, in the label's own units."""
    design: Callable[[Rows], Matrix]
    """Any rows, in the columns of `objective.features`."""
    parameter_names: list[str]
    train: Rows
    cache: Cache
    fixed_part: str | None = None
    """What real retraining would fit again and this objective holds fixed, if anything."""
    rounded: bool = False
    """Whether the loss has a corner that the objective rounds off."""
    stands_in: str | None = None
    """What this head is, where it is not the user's model but a refit with a penalty."""
    terms: Callable[[Rows], tuple[Array, Array]] = attrgetter("labels", "weights")
    """The labels and weights with which any rows would enter the objective."""
    can_retrain: bool = True
    centring: Centring | None = None
    """How the objective's columns differ from the model's, if they do."""

    def in_model_columns(self, theta: Array) -> Array:
        """Parameters (..., d, C) of the objective, or changes in them, as the user's model has them."""
        return theta if self.centring is None else self.centring.restore(theta)

    def in_objective_columns(self, theta: Array) -> Array:
        return theta if self.centring is None else self.centring.apply(theta)

    @cached_property
    def _solved(self) -> dict[str, Array]:
        def solve() -> dict[str, Any]:
            expect("Converging the model", self.solving_seconds())
            solution = minimise(self.objective, self.given_theta)
            theta = solution.theta if solution.converged else self.given_theta
            if self.is_wide:
                return {"theta": theta, "converged": solution.converged}
            inverse = invert(self.objective, theta, solution.hessian)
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
        return is_wide(self.given_theta)

    def first_order(self, pull: Array, targets: Rows, shares: Array | None) -> Array:
        """g*ᵀ H⁻¹ J_iᵀ u_i at one solve for each target, or with `shares` at one for their mean."""
        features, optimum = self.design(targets), self.optimum
        slopes = self.measure.gradient(features @ optimum.theta, targets.labels)

        if shares is not None:
            return removal.gradient_products(
                self.objective, pull, optimum.inverse.solve((features.T @ (shares[:, None] * slopes))[None])
            )
        if self.is_wide:
            seconds = len(targets) * self.solving_seconds() / 5
        else:
            seconds = removal.scoring_seconds(optimum, len(targets)) / 4
        scores = np.empty((len(targets), len(pull)))
        for part in track(blocks(len(targets), max(optimum.theta.size, len(pull) // 5)), "Scoring the rows", seconds):
            solved = optimum.inverse.solve(dense(features[part])[:, :, None] * slopes[part, None, :])
            removal.gradient_products(self.objective, pull, solved, out=scores[part])
        return scores

    @property
    def converged(self) -> bool:
        return bool(self._solved["converged"])

    @cached_property
    def steps(self) -> removal.Steps:
        return removal.Steps(**self.cache.remember("steps", lambda: vars(removal.newton_steps(self.optimum))))

    def solving_seconds(self) -> float:
        return 5 * self.objective.hessian_seconds(self.given_theta)

    def exact_seconds(self) -> float:
        """The rough cost of `exact_shifts`, before any of it is cached."""
        if self.is_wide:
            return len(self.train) * self.solving_seconds()
        if self.objective.is_quadratic:
            return self.objective.hessian_seconds(self.given_theta)
        count = len(self.train)
        separate_solves = count / 4 if self.rounded or self.objective.l1.any() else 0
        separate_seconds = separate_solves * 4 * (self.objective.hessian_seconds(self.given_theta) + 5e-4)
        return exact_removal.exact_seconds(count, self.given_theta) + separate_seconds

    def exact_shifts(self, warnings: list[str]) -> Array:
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
            warnings.append(f"{unconverged:,} of the refits did not converge, so their scores are rough.")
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
        return np.asarray(self.measure.value(self.outputs + moves, labels) - self.measure.value(self.outputs, labels))

    def caveats(self, exact: bool = False) -> list[str]:
        """What a reader of any result from this head should know."""
        notes = []
        if not self.converged:
            notes.append(
                "The objective has no optimum that could be reached, as when classes separate perfectly with "
                "no penalty, so these scores are unreliable; add a penalty and fit the model again."
            )
        if flat := self.optimum.inverse.flat_directions:
            directions = "direction" if flat == 1 else "directions"
            notes.append(
                f"Damping was used in {flat} {directions} that the data does not determine "
                "(duplicated, constant or collinear features), so the parameters are not unique."
            )
        if self.stands_in is not None:
            to_outputs = self.train.target_type.outputs_from_scores
            closeness = agreement.in_words(
                to_outputs(self.outputs), to_outputs(self.objective.features @ self.given_theta)
            )
            penalty = self.objective.l2[0]
            notes.append(f"This explains {self.stands_in}, refitted with an L2 penalty of {penalty:.2g}: {closeness}.")
        if self.fixed_part is not None:
            remedy = "; the method loo retrains that too" if self.can_retrain else ""
            notes.append(f"This estimate holds {self.fixed_part} fixed{remedy}.")
        if self.rounded and not exact:
            notes.append("The hinge loss has a corner, so one step is a rough guide; the method loo is exact.")
        return notes

    def lone_rows(self) -> list[str]:
        """What a reader of a result that rests on leverage should know."""
        if self.is_wide:
            return [
                f"With {self.given_theta.size:,} parameters, each row's leverage is estimated from the Hessian's "
                "diagonal."
            ]
        alone = self.train.ids[self.steps.has_full_leverage]
        if alone.empty:
            return []
        return [
            f"Rows with leverage 1 ({listing(alone, 5)}) alone determine a parameter, as the only row of a "
            "category does, so the model without them is not unique and their scores are arbitrary."
        ]
