"""The fewest rows whose removal flips a result.

Adding up single rows' effects misses rows that mask each other, so the search drops a few, converges again and ranks
anew (Broderick, Giordano and Meager, arXiv 2011.14999; Huang and others, arXiv 2408.09008). A flip that a refit
confirms shows that at most so many rows suffice. Finding none proves nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from datablame.models.capabilities.linear_head import LinearHead
from datablame.numerics.arrays import Array
from datablame.remarks import Remark

_ROUNDS = 60
"""Each costs a fit. At its largest step the search reaches half of the rows well within these."""


@dataclass(frozen=True, repr=False, eq=False)
class Flip:
    """The fewest rows found whose removal flips a result, from `Study.fewest_to_flip`. Print it for a sentence.

    Attributes:
        found: Whether such rows were found.
        rows: Their ids. It is empty if none were found.
        subject: What was to flip, in words.
        before: The predicted class or the coefficient, with all the rows.
        after: The same from a real refit without those rows.
        warnings: Reasons to doubt the result, as sentences.
    """

    found: bool
    rows: pd.Index
    subject: str
    before: object
    after: object
    warnings: list[Remark] = field(default_factory=list)

    def __repr__(self) -> str:
        before, after = (f"{one:.3g}" if isinstance(one, float) else repr(one) for one in (self.before, self.after))
        if not self.found:
            return f"No rows were found whose removal flips {self.subject}. That does not prove that there are none."
        rows = "1 row" if len(self.rows) == 1 else f"{len(self.rows):,} rows"
        return f"Without {rows}, {self.subject} flips from {before} to {after}, as a refit confirms."


def greedy(head: LinearHead, direction: Array, most: int) -> tuple[Array, Array]:
    """Rows in the order dropped until direction · θ is negative or `most` are gone; and θ without them."""
    gone, current = np.empty(0, np.intp), head
    for _ in range(_ROUNDS):
        left = float(np.vdot(direction, current.optimum.theta))
        if left < 0 or len(gone) >= most:
            break
        falls = -(
            (head.objective.features @ current.optimum.inverse.solve(direction[None])[0])
            * current.steps.adjusted_residuals
        ).sum(axis=1)
        order = np.argsort(-falls, kind="stable")[: int((falls > 0).sum())]
        if not len(order):
            break
        needed = int(np.searchsorted(np.cumsum(falls[order]), left)) + 1
        step = max(1, min(needed // 4, max(len(gone), len(falls) // 50)))
        gone = np.r_[gone, order[:step]][:most]
        current = replace(
            head,
            objective=head.objective.without(gone),
            given_theta=current.optimum.theta,
            cache=head.cache.within("without", gone),
        )
    return gone, current.optimum.theta


def shortest_prefix(flips: Callable[[int], bool], most: int) -> int | None:
    """By doubling and then halving."""
    low, high = 0, 1
    while not flips(min(high, most)):
        if high >= most:
            return None
        low, high = high, 2 * high
    high = min(high, most)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if flips(middle) else (middle, high)
    return high
