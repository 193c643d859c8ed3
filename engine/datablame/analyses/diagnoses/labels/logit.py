"""A conditional logit for a row's true class, which learns from the few rows whose true class is known.

Class k of a row has the logit  offset_k + Σ_v a_v signal_vk + x·U_k + [k is the given label] x·u.  All of a, U and u
have standard normal priors, so with no evidence the offset stands, and a term's size is how far it may move the logit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize
from sklearn.metrics.pairwise import rbf_kernel

from datablame.numerics.arrays import Array, Matrix, squared_norms
from datablame.numerics.kernels import nystroem
from datablame.numerics.losses import softmax

_FOLDS = 5
"""Each is one more fit while the user waits for the next row."""
_SLIPS = 4
"""A fit to n rows counts n / (n + this), so that one slip among the first answers does not overturn the audit."""
_LINEAR_SIZE, _KERNEL_SIZE = 1.25, 2.0
"""In logits. `benchmarks/labels.py` moves by about a point between half and twice these."""
_LANDMARKS, _MOST_CELLS = 200, 20_000_000
"""They bound the time and the memory of the kernel's features."""


def smooth_terms(features: Array, seed: int) -> list[Array]:
    """The rows' features with their tails drawn in, and RBF features of those."""
    points = np.arcsinh(features - features.mean(axis=0))
    points /= np.sqrt(squared_norms(points).mean()) or 1
    count = np.clip(_MOST_CELLS // len(points), 20, _LANDMARKS)
    landmarks = points[np.random.default_rng(seed).permutation(len(points))[:count]]
    whitening = nystroem.whitening(rbf_kernel(landmarks.astype(float), gamma=1), least=1e-4).astype(np.float32)
    return [_LINEAR_SIZE * points, rbf_kernel(points, landmarks, gamma=1) @ (_KERNEL_SIZE * whitening)]


@dataclass(frozen=True, eq=False)
class Design:
    offset: Array
    """(rows, classes)"""
    signals: Array
    """(signals, rows, classes)"""
    terms: Sequence[Matrix]
    """x, in blocks of (rows, columns)."""
    is_given: Array
    """(rows, classes)"""

    def take(self, rows: Array) -> "Design":
        return Design(self.offset[rows], self.signals[:, rows], [x[rows] for x in self.terms], self.is_given[rows])

    def fit(self, classes: Array) -> Array:
        """The parameters of highest posterior, drawn in a little, given each row's true class."""
        class_count, rows = self.offset.shape[1], np.arange(len(classes))
        transposed = [x.T for x in self.terms]

        def value_and_gradient(parameters: Array) -> tuple[float, Array]:
            residuals = self.predict(parameters)
            loss = -np.log(residuals[rows, classes] + 1e-30).sum(dtype=float)
            residuals[rows, classes] -= 1
            by_output = np.column_stack([residuals, (residuals * self.is_given).sum(axis=1)]).astype(np.float32)
            gradient = [np.tensordot(self.signals, residuals, 2), *((x @ by_output).ravel() for x in transposed)]
            return loss + parameters @ parameters / 2, np.concatenate(gradient) + parameters

        start = np.zeros(len(self.signals) + sum(x.shape[1] for x in self.terms) * (class_count + 1))
        options = {"maxiter": 60, "ftol": 1e-4, "maxcor": 5}
        best = optimize.minimize(value_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x
        return np.asarray(best * len(classes) / (len(classes) + _SLIPS))

    def predict(self, parameters: Array) -> Array:
        """Probabilities: (rows, classes)."""
        weights, rest = np.split(parameters.astype(np.float32), [len(self.signals)])
        blocks = np.split(rest.reshape(-1, self.offset.shape[1] + 1), np.cumsum([x.shape[1] for x in self.terms])[:-1])
        outputs = np.asarray(sum(x @ block for x, block in zip(self.terms, blocks, strict=True)))
        logits = (
            self.offset + np.tensordot(weights, self.signals, 1) + outputs[:, :-1] + self.is_given * outputs[:, -1:]
        )
        return softmax(logits)

    def out_of_fold(self, classes: Array, rows: Array) -> Array:
        """The probabilities of these rows, each from a fit to the classes of other rows."""
        probabilities = np.empty((len(rows), self.offset.shape[1]))
        for fold in range(min(_FOLDS, len(rows))):
            others = np.delete(np.arange(len(classes)), rows[fold::_FOLDS])
            probabilities[fold::_FOLDS] = self.take(rows[fold::_FOLDS]).predict(self.take(others).fit(classes[others]))
        return probabilities
