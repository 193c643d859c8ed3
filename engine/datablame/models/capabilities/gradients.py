"""What the gradient methods ask of a model, in rows and NumPy arrays.

Scores come back as (targets, training rows). With `shares`, the targets are averaged at those weights first, and one
row of scores comes back. Where `targets` may be None, each training row is its own target, and the scores are
(training rows,).
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, Protocol

from datablame.data.rows import Rows
from datablame.models.capabilities.kernel import SubsetFits
from datablame.models.recipe import Recipe
from datablame.numerics.arrays import Array
from datablame.remarks import Remark

Quantity = Literal["objective", "loss", "margin", "gain"]
"""What a row's gradient is taken of: its weighted term of the objective, its loss as a target, the log odds of its
label (or the number predicted), or that margin signed so that more is better."""


class InverseCurvature(Protocol):
    """Dot products of gradients through (G + λ)⁻¹, with G the Gauss-Newton matrix and λ the damping."""

    @property
    def solver(self) -> str: ...

    def dots(self, targets: Rows, shares: Array | None, *, of_targets: Quantity, of_rows: Quantity) -> Array:
        """g*ᵀ (G + λ)⁻¹ g_i for each target and training row."""

    def self_dots(self, *, of_targets: Quantity, of_rows: Quantity) -> Array:
        """The same for each training row with itself."""

    def squared_norms(self) -> Array:
        """g_iᵀ (G + λ)⁻¹ g_i for each row's term of the objective. An iterative solver answers by EK-FAC."""

    def notes(self) -> list[Remark]:
        """The solver and the damping that were used."""

    def warnings(self) -> list[Remark]:
        """A warning if a solve so far has not converged."""


class OnePass(Protocol):
    """Training from fresh weights with one step for each row. It can be sent to another process."""

    def losses_along(self, orders: Array, seeds: Sequence[int], rows: Rows) -> Iterator[Array]:
        """The losses (orderings, rows) at the start and after each step, for `orders` (orderings, training rows)."""

    def progress_by_quarter(self, seed: int) -> float:
        """The share of the way from the start's training loss to the model's that a quarter of a pass goes."""


class Gradients(Protocol):
    """A differentiable model at its fitted weights."""

    @property
    def is_convex(self) -> bool:
        """Whether it is a linear model at its optimum, whose curvature needs no damping."""

    @property
    def has_squared_loss(self) -> bool:
        """Whether its loss is squared error, and not log loss."""

    def only(self, layers: str | None) -> "Gradients":
        """With gradients in these layers alone: names with commas between them, `last`, or None for all."""

    def inverse_curvature(
        self, *, seed: int, damping: float | None = None, solver: str | None = None, iterations: int = 0
    ) -> InverseCurvature:
        """By default the solver goes by the model's size, and a network's damping is its mean eigenvalue."""

    def margin_errors(self, temperature: float) -> Array:
        """Minus the objective's slope in each training row's margin: w (1 − p) at this temperature, or 2 w residual."""

    def sgd_pass(self, rate: float, *, centred: bool = False) -> OnePass:
        """Steps at a fixed rate. With `centred`, the first predictions have the labels' mean."""

    def whitened_pass(self) -> OnePass:
        """Steps scaled by the inverse curvature, for linear least squares."""

    def best_pass_rate(self, seed: int) -> float:
        """The rate at which `sgd_pass` leaves a low training loss."""


class Checkpoints(Protocol):
    """A few sets of a network's weights, each with its learning rate."""

    @property
    def notes(self) -> Sequence[Remark]: ...

    def checkpoint_dots(self, targets: Rows, shares: Array | None, *, layers: str | None, normalise: bool) -> Array:
        """Σ_c η_c g*(θ_c) · g_i(θ_c) over the checkpoints. With `normalise`, every gradient has length 1."""

    def checkpoint_self_dots(self, *, layers: str | None) -> Array:
        """The same for each training row with itself."""


class Training(Protocol):
    """The run behind a model: the user's checkpoints, or a twin trained on the same rows from a seeded start."""

    @property
    def recipe(self) -> Recipe: ...

    @property
    def refits_described(self) -> str:
        """The recipe of `subset_fits` in words, with the reason if it is not the user's."""

    @property
    def curve(self) -> Array:
        """The mean loss over equal stretches of the run."""

    @property
    def has_user_checkpoints(self) -> bool: ...

    @property
    def is_plain_sgd(self) -> bool:
        """Whether the run is SGD with no momentum and no weight decay."""

    def twin_warnings(self) -> list[Remark]:
        """How closely the run's last weights follow the model, unless they are the model's."""

    def subset_fits(self) -> SubsetFits:
        """Training by the recipe on subsets of the rows, which gives the weights."""

    def networks_of(self, block: Mapping[str, Array]) -> Sequence[Gradients]:
        """The models in a block that has what `subset_fits` gave, and its masks as `kept`."""

    def checkpoints(self) -> Checkpoints:
        """The user's, or failing those the twin's."""

    def step_dots(self, targets: Rows | None, shares: Array | None) -> Array:
        """Σ_t (η / b_t) g*(θ_t) · g_i(θ_t) over the steps whose batch holds the row."""

    def hypergradients(self, targets: Rows | None, shares: Array | None) -> Array:
        """−g*(θ_T) · dθ_T/dw_i, through every step of the run."""

    def hessian_free_hypergradients(self, targets: Rows | None, shares: Array | None) -> Array:
        """The same with every Hessian-vector product left out."""

    def hypergradient_seconds(self, target_count: int) -> float:
        """The rough cost of `hypergradients`."""
