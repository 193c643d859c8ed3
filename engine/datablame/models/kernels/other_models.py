"""The readers of single models without trees. The last takes any model, through a stand-in kernel on its features."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from sklearn.preprocessing import OneHotEncoder, binarize
from sklearn.svm import SVC, SVR, NuSVC, NuSVR

from datablame.data.rows import take
from datablame.models import machine_scores
from datablame.models.kernels.reader import FittedHead, KernelReader, Reading
from datablame.models.private_names import kernel_width
from datablame.numerics.arrays import Array, Matrix, as_matrix, dense
from datablame.numerics.kernels import naive_bayes, nystroem
from datablame.numerics.kernels.additive import SupportVectorMachine
from datablame.numerics.kernels.averaging import NeighboursMachine
from datablame.numerics.kernels.machine import Fits, Machine


class SupportVectorReader(KernelReader):
    name = "a kernel ridge stand-in with the model's own kernel"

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
        kernel = partial(_kernel, estimator)
        features = head.kernel_features(lambda: nystroem.features(as_matrix(inner.features), len(fits.labels), kernel))
        fit_counts = 1 if fits.kept is None else fits.kept.sum(axis=0)
        duals = np.sum([reading["duals"] for reading in readings], axis=0) / fit_counts
        c = duals.max() if isinstance(estimator, NuSVC) else estimator.C
        return SupportVectorMachine(fits, features, duals=duals / c, c=c)


def _has_support_vectors(estimator: Any, row_count: int) -> bool:
    """Ones that can be matched with the training rows, as they cannot after resampling."""
    return (
        isinstance(estimator, SVC | SVR | NuSVC | NuSVR)
        and estimator.kernel != "precomputed"
        and getattr(estimator, "decision_function_shape", "ovr") == "ovr"
        and estimator.shape_fit_[0] == row_count
    )


def _kernel(estimator: Any, first: Matrix, second: Matrix) -> Array:
    """With 1 added for the intercept."""
    if callable(estimator.kernel):
        return np.asarray(dense(estimator.kernel(first, second)) + 1)
    settings = {"gamma": kernel_width(estimator), "degree": estimator.degree, "coef0": estimator.coef0}
    return np.asarray(pairwise_kernels(first, second, estimator.kernel, filter_params=True, **settings) + 1)


class NeighboursReader(KernelReader):
    name = "an equal vote of the model's nearest neighbours, averaged exactly over all halves of the rows"
    gains_from_refits = False

    def read(self, head: FittedHead) -> dict[str, Array]:
        """The machine finds its own outputs, for the rows that it is asked about alone."""
        return {"outputs": np.zeros((head.features.shape[0], head.output_count), np.float32)}

    def machine(self, head: FittedHead, fits: Fits, readings: Sequence[Reading]) -> Machine:
        inner = head.unwrapped()[0]
        estimator = inner.estimator
        index = NearestNeighbors(metric=estimator.metric, p=estimator.p, metric_params=estimator.metric_params)
        index.fit(take(inner.features, np.arange(len(fits.labels))))

        def nearest_to(rows: Array, count: int) -> Array:
            return np.asarray(index.kneighbors(take(inner.features, rows), count, return_distance=False))

        return NeighboursMachine(fits.labels, nearest_to, estimator.n_neighbors)


class NaiveBayesReader(KernelReader):
    name = "the derivative of the model's class likelihoods in each row's weight"

    def machine(self, head: FittedHead, fits: Fits, readings: Sequence[Reading]) -> Machine:
        inner = head.unwrapped()[0]
        estimator, features = inner.estimator, as_matrix(inner.features)
        factors: naive_bayes.Factors
        if isinstance(estimator, GaussianNB):
            features = dense(features)
            factors = partial(naive_bayes.gaussian, added_variance=estimator.epsilon_)
        elif isinstance(estimator, BernoulliNB):
            if estimator.binarize is not None:
                features = binarize(features, threshold=estimator.binarize)
            factors = partial(naive_bayes.bernoulli, smoothing=estimator.alpha)
        else:
            if isinstance(estimator, CategoricalNB):
                features = sparse.csr_array(OneHotEncoder().fit_transform(dense(features)))
            factors = partial(naive_bayes.multinomial, smoothing=np.asarray(estimator.alpha))
        return naive_bayes.NaiveBayesMachine(fits, features, factors)


class SmoothReader(KernelReader):
    def __init__(self, is_linear: bool) -> None:
        self._is_linear = is_linear
        self.name = f"a {'linear' if is_linear else 'smooth kernel'} stand-in with the model's features and residuals"

    def machine(self, head: FittedHead, fits: Fits, readings: Sequence[Reading]) -> Machine:
        features = partial(machine_scores.smooth_features, head.features, len(fits.labels), is_linear=self._is_linear)
        return machine_scores.smooth_machine(head.kernel_features(features), fits, is_linear=self._is_linear)


def reader_for(head: FittedHead) -> KernelReader:
    members = head.unwrapped()
    estimator = members[0].estimator
    if len(members) == 1 and _has_support_vectors(estimator, len(head.fitted_on)):
        return SupportVectorReader()
    if isinstance(estimator, KNeighborsClassifier | KNeighborsRegressor) and estimator.metric != "precomputed":
        return NeighboursReader()
    if isinstance(estimator, GaussianNB | MultinomialNB | BernoulliNB | CategoricalNB):
        return NaiveBayesReader()
    return SmoothReader(is_linear=all(hasattr(member.estimator, "coef_") for member in members))
