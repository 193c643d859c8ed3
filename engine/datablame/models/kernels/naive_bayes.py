"""Naive Bayes, through the derivative of its class likelihoods."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB
from sklearn.preprocessing import OneHotEncoder, binarize

from datablame.models.kernels.reader import FittedHead, Reading
from datablame.numerics.arrays import Array, as_matrix, dense
from datablame.numerics.kernels import naive_bayes
from datablame.numerics.kernels.machine import Fits, Machine


@dataclass(frozen=True)
class NaiveBayesReader:
    name = "the derivative of the model's class likelihoods in each row's weight"
    tree_count = 0
    gains_from_refits = True

    def read(self, head: FittedHead) -> dict[str, Array]:
        return {"outputs": head.outputs()}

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
        elif isinstance(estimator, CategoricalNB):
            features = sparse.csr_array(OneHotEncoder().fit_transform(dense(features)))
            factors = partial(naive_bayes.multinomial, smoothing=np.asarray(estimator.alpha))
        else:
            factors = partial(naive_bayes.multinomial, smoothing=np.asarray(estimator.alpha))
        return naive_bayes.NaiveBayesMachine(fits, features, factors)


def reader_for(head: FittedHead) -> NaiveBayesReader | None:
    is_readable = isinstance(head.unwrapped()[0].estimator, GaussianNB | MultinomialNB | BernoulliNB | CategoricalNB)
    return NaiveBayesReader() if is_readable else None
