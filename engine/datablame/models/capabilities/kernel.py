"""What the kernel estimators ask of a model that can be read as a kernel machine."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from datablame.data.rows import Rows
from datablame.numerics.arrays import Array
from datablame.store.cache import Cache

SubsetFits = Callable[[Array, Sequence[int]], dict[str, Array]]
"""From masks over the training rows, (fits, rows), and a seed for each, to the arrays that are kept of those fits.

It can be sent to another process.
"""


class KernelScores(Protocol):
    def pairwise(self, positions: Array, labels: Array, shares: Array | None) -> Array:
        """(targets, training rows) for the targets at `positions` with these labels; with `shares`, their mean."""

    def self_influence(self) -> Array:
        """(training rows,)."""


class Kernel(Protocol):
    name: str
    """What the model is taken for, to follow "These scores are for"."""
    tree_count: int
    """How many trees one fit has, if any."""
    gains_from_refits: bool
    cache: Cache
    """For what depends on the model and its rows, whichever labels the targets are given."""

    def of_model(self) -> KernelScores:
        """The kernel of the model itself."""

    def subset_fits(self) -> SubsetFits: ...

    def of_refits(self, blocks: Sequence[Mapping[str, Array]]) -> KernelScores:
        """The pooled kernel of refits. Each block has what `subset_fits` gave, and its masks as `kept`."""


class LeafKernel(Kernel, Protocol):
    def leaves_kept(self, target: Rows, row: Rows, variants: Rows) -> Array:
        """How much of the kernel between one target and one row each variant of that row keeps: (variants,)."""
