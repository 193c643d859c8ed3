"""Any other model, through a stand-in kernel on its features: a linear one, or a linear and a Gaussian one."""

from collections.abc import Sequence
from dataclasses import dataclass

from datablame.models import smooth_kernel
from datablame.models.kernels.reader import FittedHead, Reading
from datablame.numerics.arrays import Array
from datablame.numerics.kernels.machine import Fits, Machine


@dataclass(frozen=True)
class SmoothReader:
    is_linear: bool
    tree_count = 0
    gains_from_refits = True

    @property
    def name(self) -> str:
        kind = "linear" if self.is_linear else "smooth kernel"
        return f"a {kind} stand-in with the model's features and residuals"

    def read(self, head: FittedHead) -> dict[str, Array]:
        return {"outputs": head.outputs()}

    def machine(self, head: FittedHead, fits: Fits, readings: Sequence[Reading]) -> Machine:
        return smooth_kernel.machine(head.features, fits, is_linear=self.is_linear)


def reader_for(head: FittedHead) -> SmoothReader:
    return SmoothReader(is_linear=all(hasattr(member.estimator, "coef_") for member in head.unwrapped()))
