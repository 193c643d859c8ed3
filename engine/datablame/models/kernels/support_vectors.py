"""Support vector machines, through their own kernel and dual coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC, SVR, NuSVC, NuSVR

from datablame.models.kernels.reader import FittedHead, Reading
from datablame.models.private_names import kernel_width
from datablame.numerics.arrays import Array, Matrix, as_matrix, dense
from datablame.numerics.kernels import nystroem
from datablame.numerics.kernels.machine import Fits, Machine
from datablame.numerics.kernels.support_vectors import SupportVectorMachine


@dataclass(frozen=True)
class SupportVectorReader:
    name = "a kernel ridge stand-in with the model's own kernel"
    tree_count = 0
    gains_from_refits = True

    def read(self, head: FittedHead) -> dict[str, Array]:
        [inner] = head.unwrapped()
        estimator = inner.estimator
        duals = np.zeros(len(head.fitted_on))
        duals[np.flatnonzero(head.fitted_on)[estimator.support_]] = np.abs(dense(estimator.dual_coef_)).mean(axis=0)
        if not hasattr(estimator, "classes_"):
            return {"outputs": inner.outputs(), "duals": duals}
        margins = inner.margins()
        return {"outputs": inner.in_all_classes(margins, absent=margins.min()), "duals": duals}

    def machine(self, head: FittedHead, fits: Fits, readings: Sequence[Reading]) -> Machine:
        [inner] = head.unwrapped()
        estimator = inner.estimator
        features = nystroem.features(as_matrix(inner.features), len(fits.labels), partial(_kernel, estimator))
        fit_counts = 1 if fits.kept is None else fits.kept.sum(axis=0)
        duals = np.sum([reading["duals"] for reading in readings], axis=0) / fit_counts
        c = duals.max() if isinstance(estimator, NuSVC) else estimator.C
        return SupportVectorMachine(fits, features, duals=duals / c, c=c)


def reader_for(head: FittedHead) -> SupportVectorReader | None:
    """None also where the support vectors cannot be matched with the training rows, as after resampling."""
    members = head.unwrapped()
    estimator = members[0].estimator
    is_readable = (
        len(members) == 1
        and isinstance(estimator, SVC | SVR | NuSVC | NuSVR)
        and estimator.kernel != "precomputed"
        and getattr(estimator, "decision_function_shape", "ovr") == "ovr"
        and estimator.shape_fit_[0] == len(head.fitted_on)
    )
    return SupportVectorReader() if is_readable else None


def _kernel(estimator: Any, first: Matrix, second: Matrix) -> Array:
    """With 1 added for the intercept."""
    if callable(estimator.kernel):
        return np.asarray(dense(estimator.kernel(first, second)) + 1)
    settings = {"gamma": kernel_width(estimator), "degree": estimator.degree, "coef0": estimator.coef0}
    return np.asarray(pairwise_kernels(first, second, estimator.kernel, filter_params=True, **settings) + 1)
