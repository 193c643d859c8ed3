"""The loss and the penalty that a linear model minimises, in the convention of `numerics.objective`."""

from dataclasses import dataclass

import numpy as np

from datablame.models.capabilities import Capability
from datablame.numerics import losses
from datablame.numerics.arrays import Array


@dataclass(frozen=True)
class LinearObjective:
    loss: losses.Loss
    strength: float
    """The penalty is strength · (l1_ratio ‖w‖₁ + (1 − l1_ratio) ‖w‖² / 2)."""
    l1_ratio: float = 0.0
    intercept_scaling: float | None = None
    """Set where the intercept is penalised, as the weight of a constant feature of this size."""
    tolerance: float | None = None
    """Set where the solver stops once no entry of the gradient exceeds this, per unit of weight."""

    def penalties(self, width: int, has_intercept: bool) -> tuple[Array, Array]:
        """The L2 and the L1 penalty of each of `width` columns, with the intercept's last."""
        l2 = np.full(width, self.strength * (1 - self.l1_ratio))
        l1 = np.full(width, self.strength * self.l1_ratio)
        if has_intercept:
            scaling = self.intercept_scaling or np.inf
            l2[-1] /= scaling**2
            l1[-1] /= scaling
        return l2, l1


LINEAR_OBJECTIVE: Capability[LinearObjective] = Capability("a known linear objective")
"""For families. It is offered along with `LINEAR_HEAD`, and costs nothing to get, as it touches no rows."""
